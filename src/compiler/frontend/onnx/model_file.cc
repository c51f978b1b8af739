#include "compiler/frontend/onnx/model_file.h"

#include <algorithm>
#include <charconv>

#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view kLfsSignature = "version https://git-lfs";
constexpr std::string_view kLfsAdvice = "fetch the real file with 'git lfs pull'";
constexpr std::string_view kExportAdvice = "export the model to ONNX first";

struct Impostor {
  size_t offset;
  std::string_view signature;
  std::string_view what;
  std::string_view advice;
};

constexpr Impostor kImpostors[] = {
    {0, kLfsSignature, "a Git LFS pointer", kLfsAdvice},
    {0, "\x89KILN", "a Kiln package", "it is already compiled"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", kExportAdvice},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", kExportAdvice},
    {0, "\x80\x04", "a Python pickle", kExportAdvice},
    {0, "\x80\x05", "a Python pickle", kExportAdvice},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", kExportAdvice},
    {0, "GGUF", "a GGUF file", kExportAdvice},
    {0, "\x1f\x8b", "a gzip archive", "unpack it first"},
    {4, "TFL3", "a TensorFlow Lite model", kExportAdvice},
    {4, "ORTM", "a model in ONNX Runtime's own format", "use the .onnx file that it was made from"},
    {6, "\0\0{\""sv, "a safetensors file", kExportAdvice},
};

bool is_markup(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n\xef\xbb\xbf");  // With a byte order mark.
  return start != std::string_view::npos && text[start] == '<';
}

[[noreturn]] void explain_unreadable(std::string_view text, bool ends_early) {
  if (text.empty()) fail("the file is empty");
  for (const Impostor& kind : kImpostors) {
    if (text.size() > kind.offset && text.substr(kind.offset).starts_with(kind.signature)) {
      fail("this is {}, not an ONNX model; {}", kind.what, kind.advice);
    }
  }
  if (is_markup(text)) {
    fail("this is an HTML page, not an ONNX model; download the file, not the page that shows it");
  }
  // Writers begin with the IR version, whose key is this byte.
  if (text.front() != '\x08') fail("this is not an ONNX model");
  if (ends_early) {
    fail("the model is truncated: it breaks off after {} bytes; download or copy it again",
         text.size());
  }
  fail("this is a damaged ONNX model, or another kind of file");
}

size_t parse_count(std::string_view text, std::string_view what) {
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("the {} '{}' is not a number of bytes", what, text);
  }
  return count;
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) fail("cannot open the file: {}; it must lie beside the model", error.message());
  return real;
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

}  // namespace

ModelProto read_model_file(Bytes bytes) {
  ModelProto model;
  try {
    model = parse_model(bytes);
  } catch (const WireError& error) {
    explain_unreadable(as_text(bytes), error.ends_early);
  }
  if (!model.graph) explain_unreadable(as_text(bytes), true);
  if (model.opsets.empty()) {
    // Opsets came with IR version 3. They follow the graph, so a file can end just before them.
    if (model.ir_version >= 3) fail("the model names no opset; the file may be truncated");
    model.opsets.push_back({kDefaultDomain, 1});
  }
  return model;
}

fs::path ExternalData::confine(std::string_view location) const {
  const fs::path relative(location);
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    fail("this is not a file name");
  }
  if (relative.is_absolute() || std::count(relative.begin(), relative.end(), "..") > 0) {
    fail("it must lie in the model's folder, so its path cannot be absolute or contain '..'");
  }
  const fs::path folder = resolved(model_.has_parent_path() ? model_.parent_path() : ".");
  // A model that is a link has a second folder: the one that it really lies in. In a Hugging Face
  // cache, that is where the links to its data lead too.
  const fs::path real_folder = resolved(model_).parent_path();
  std::error_code ignored;
  const bool is_here = fs::exists(folder / relative, ignored);
  fs::path file = resolved((is_here ? folder : real_folder) / relative);
  if (!lies_within(file, folder) && file.parent_path() != real_folder) {
    fail("it is a symbolic link that leads outside the model's folder");
  }
  return file;
}

void ExternalData::find_files(const ModelProto& model) {
  find_files(model.graph.value());
  for (const FunctionProto& function : model.functions) {
    find_files(function.body);
    find_files(function.defaults);
  }
}

void ExternalData::find_files(const GraphProto& graph) {
  for (const TensorProto& initializer : graph.initializers) find_file(initializer);
  for (const NodeProto& node : graph.nodes) find_files(node.attributes);
}

void ExternalData::find_files(const std::vector<AttributeProto>& attributes) {
  for (const AttributeProto& attribute : attributes) {
    if (attribute.tensor) find_file(*attribute.tensor);
    if (attribute.graph) find_files(*attribute.graph);
  }
}

void ExternalData::find_file(const TensorProto& tensor) {
  if (tensor.sparse_indices) find_file(*tensor.sparse_indices);
  if (!tensor.is_external || files_.contains(tensor.external.location)) return;
  File& file = files_[std::string(tensor.external.location)];
  try {
    file.mapping = map_(confine(tensor.external.location));
  } catch (const Error& error) {
    file.error = error.what();
  }
}

ModelFiles ModelFiles::open(const fs::path& path) {
  return {MappedFile::open(path), {path, MappedFile::open}};
}

ModelFiles ModelFiles::snapshot(const fs::path& path) {
  ModelFiles files{MappedFile::snapshot(path), {path, MappedFile::snapshot}};
  files.external.find_files(read_model_file(files.model->bytes()));
  return files;
}

StoredBytes ExternalData::find(const TensorProto::External& entry, size_t size) {
  const auto describe = [&] { return fmt::format("external data '{}'", entry.location); };
  return with_context(describe, [&]() -> StoredBytes {
    const auto& [file, error] = files_.at(std::string(entry.location));
    if (!file) fail("{}", error);
    const Bytes all = file->bytes();
    if (as_text(all).starts_with(kLfsSignature)) fail("this is a Git LFS pointer; {}", kLfsAdvice);

    const size_t offset = entry.offset.empty() ? 0 : parse_count(entry.offset, "offset");
    const size_t length = entry.length.empty() ? 0 : parse_count(entry.length, "length");
    if (length != 0 && length != size) {
      fail("the length is {} bytes, but the tensor's type and shape need {}", length, size);
    }
    if (offset > all.size() || size > all.size() - offset) {
      fail("{} bytes are needed at offset {}, but the file has only {}; it may be truncated", size,
           offset, all.size());
    }
    return {all.subspan(offset, size), file};
  });
}

}  // namespace kiln::frontend::onnx
