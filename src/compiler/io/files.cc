#include <cctype>
#include <set>
#include <string>

#include "common/base/atomic_file.h"
#include "common/base/function_ref.h"
#include "common/base/protected_files.h"
#include "compiler/frontend/onnx/tensor_proto.h"
#include "compiler/io/elements.h"
#include "compiler/io/image.h"
#include "compiler/io/npy.h"
#include "compiler/io/number_text.h"
#include "kiln/io.h"

namespace kiln {
namespace {

using Path = std::filesystem::path;

std::string lowercase_extension(const Path& file) {
  std::string extension = file.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

/// The shape of a file with no header, whose `length` gives the size of the input's one dynamic
/// axis. An element takes `width` of the length's `units`.
Ints raw_shape(const Anchor& input, size_t length, size_t width, std::string_view units) {
  if (input.dtype == DType::kString) fail("a raw file cannot hold strings");
  if (input.kind != Kind::kTensor) fail("a raw file has no shape; use a .npy file");
  Ints shape;
  std::optional<size_t> dynamic_axis;
  for (const Axis& axis : input.shape) {
    if (axis.size == Axis::kDynamic) {
      if (dynamic_axis) {
        fail("a raw file cannot give the sizes of both '{}' and '{}'; use a .npy file",
             input.shape[*dynamic_axis].name, axis.name);
      }
      dynamic_axis = shape.size();
    }
    shape.push_back(axis.size == Axis::kDynamic ? 1 : axis.size);
  }
  if (dynamic_axis) {
    const size_t step = checked_element_count(shape) * width;
    if (step == 0 || length % step != 0) {
      fail("each step along '{}' takes {} {}, but the file has {}", input.shape[*dynamic_axis].name,
           step, units, length);
    }
    shape[*dynamic_axis] = static_cast<int64_t>(length / step);
  }
  return shape;
}

Tensor parse_raw_text(Bytes file, const Anchor& input) {
  const Tensor numbers = io::parse_number_text(file, input.dtype);
  const Ints shape = raw_shape(input, numbers.size(), 1, "numbers");
  if (const int64_t needed = checked_element_count(shape); needed != numbers.size()) {
    fail("the shape {} takes {} numbers, but the file has {}", shape_text(shape), needed,
         numbers.size());
  }
  return numbers.reshaped(shape);
}

Tensor parse_as(FileFormat format, Bytes file, const Anchor& input, const ImageOptions& image) {
  if (format == FileFormat::kNpy) return io::parse_npy(file, input.dtype);
  if (format == FileFormat::kImage) return io::parse_image(file, input, image);
  if (format == FileFormat::kRawText) return parse_raw_text(file, input);
  return io::copy_elements(input.dtype,
                           raw_shape(input, file.size(), element_size(input.dtype), "bytes"), file);
}

FileFormat format_of(const std::string& extension) {
  if (extension == ".npy") return FileFormat::kNpy;
  if (extension == ".raw" || extension == ".bin") return FileFormat::kRawBinary;
  if (extension == ".png" || extension == ".jpg" || extension == ".jpeg") return FileFormat::kImage;
  fail("its name must end in .npy, .pb, .raw, .bin, .png, .jpg or .jpeg");
}

Tensor read_file(const Path& file, FunctionRef<Tensor(Bytes)> parse) {
  return with_context([&] { return file.string(); },
                      [&] { return parse(MappedFile::open(file)->bytes()); });
}

Tensor read_file(const Path& file, const Anchor& input, FunctionRef<Tensor(Bytes)> parse) {
  return with_context([&] { return fmt::format("input '{}'", input.name); },
                      [&] { return read_file(file, parse); });
}

}  // namespace

Tensor read_tensor(const Path& file) {
  return read_file(file, [&](Bytes bytes) {
    const std::string extension = lowercase_extension(file);
    if (extension == ".npy") return io::parse_npy(bytes, std::nullopt);
    if (extension == ".pb") return frontend::onnx::read_tensor(bytes);
    fail("its name must end in .npy or .pb");
  });
}

Tensor read_input(const Path& file, const Anchor& input, const ImageOptions& image) {
  return read_file(file, input, [&](Bytes bytes) {
    const std::string extension = lowercase_extension(file);
    return extension == ".pb" ? frontend::onnx::read_tensor(bytes)
                              : parse_as(format_of(extension), bytes, input, image);
  });
}

Tensor read_input(const Path& file, FileFormat format, const Anchor& input,
                  const ImageOptions& image) {
  return read_file(file, input, [&](Bytes bytes) { return parse_as(format, bytes, input, image); });
}

void write_npy(const Path& file, const Tensor& tensor) {
  FileBatch batch;
  batch.add_npy(file, tensor);
  batch.commit();
}

void protect_inputs() { start_protecting_files(); }

void protect_input(const Path& file) { note_file_read(file); }

struct FileBatch::Draft : AtomicFile {
  using AtomicFile::AtomicFile;
};

FileBatch::FileBatch() = default;
FileBatch::~FileBatch() = default;

void FileBatch::add(const Path& file, const std::function<void(Draft&)>& write) {
  // An open draft vanishes even if the process is killed, but it holds a descriptor and a buffer.
  constexpr size_t kMaxOpenDrafts = 16;
  auto draft = std::make_unique<Draft>(file, AtomicFile::Durability::kUnsynced);
  write(*draft);
  if (drafts_.size() >= kMaxOpenDrafts) draft->finish();
  drafts_.push_back(std::move(draft));
}

void FileBatch::add_npy(const Path& file, const Tensor& tensor) {
  add(file, [&](Draft& draft) { io::write_npy(draft, tensor); });
}

void FileBatch::add_text(const Path& file, std::string_view text) {
  add(file, [&](Draft& draft) { draft.write(text); });
}

void FileBatch::commit() {
  std::set<Path> targets;
  for (const auto& draft : drafts_) {
    if (targets.insert(weakly_canonical(absolute(draft->target()))).second) continue;
    fail("two of the files to write are both '{}'", draft->target().string());
  }
  for (const auto& draft : drafts_) draft->finish();
  for (const auto& draft : drafts_) draft->commit();
  drafts_.clear();
}

}  // namespace kiln
