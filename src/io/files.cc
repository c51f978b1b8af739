#include <cctype>
#include <string>

#include "io/elements.h"
#include "io/image.h"
#include "io/npy.h"
#include "kiln/io.h"
#include "onnx/tensor_proto.h"

namespace kiln {
namespace {

using Path = std::filesystem::path;

std::string lowercase_extension(const Path& file) {
  std::string extension = file.extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

/// The length of the file gives the size of the input's one dynamic axis.
Tensor parse_raw(Bytes file, const Anchor& input) {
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
    const size_t step = checked_element_count(shape) * element_size(input.dtype);
    if (step == 0 || file.size() % step != 0) {
      fail("each step along '{}' takes {} bytes, but the file has {}",
           input.shape[*dynamic_axis].name, step, file.size());
    }
    shape[*dynamic_axis] = static_cast<int64_t>(file.size() / step);
  }
  return io::copy_elements(input.dtype, shape, file);
}

/// `input` is null if there is none to take a type from.
Tensor read_file(const Path& file, const Anchor* input, const ImageOptions& image) {
  return with_context([&] { return file.string(); },
                      [&] {
                        const auto mapped = MappedFile::open(file);
                        const Bytes bytes = mapped->bytes();
                        const std::string extension = lowercase_extension(file);
                        if (extension == ".npy") {
                          return io::parse_npy(bytes,
                                               input ? std::optional(input->dtype) : std::nullopt);
                        }
                        if (extension == ".pb") return onnx::read_tensor(bytes);
                        if (!input) fail("its name must end in .npy or .pb");
                        if (extension == ".raw" || extension == ".bin")
                          return parse_raw(bytes, *input);
                        if (extension == ".png" || extension == ".jpg" || extension == ".jpeg") {
                          return io::parse_image(bytes, *input, image);
                        }
                        fail("its name must end in .npy, .pb, .raw, .bin, .png, .jpg or .jpeg");
                      });
}

}  // namespace

Tensor read_tensor(const Path& file) { return read_file(file, nullptr, {}); }

Tensor read_input(const Path& file, const Anchor& input, const ImageOptions& image) {
  return with_context([&] { return fmt::format("input '{}'", input.name); },
                      [&] { return read_file(file, &input, image); });
}

void write_npy(const Path& file, const Tensor& tensor) {
  FileBatch batch;
  batch.add_npy(file, tensor);
  batch.commit();
}

struct FileBatch::Draft : AtomicFile {
  using AtomicFile::AtomicFile;
};

FileBatch::FileBatch() = default;
FileBatch::~FileBatch() = default;

void FileBatch::add_npy(const Path& file, const Tensor& tensor) {
  io::write_npy(*drafts_.emplace_back(std::make_unique<Draft>(file)), tensor);
}

void FileBatch::add_text(const Path& file, std::string_view text) {
  drafts_.emplace_back(std::make_unique<Draft>(file))->write(std::as_bytes(std::span(text)));
}

void FileBatch::commit() {
  for (const auto& draft : drafts_) draft->commit();
  drafts_.clear();
}

}  // namespace kiln
