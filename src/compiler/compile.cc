#include "compiler/pipeline.h"
#include "passes/fold.h"

namespace kiln {
namespace {

Package build(onnx::ImportedModel model, const Backend& backend) {
  optimize(*model.graph, backend);
  return lower(model, backend);
}

}  // namespace

Package compile(const std::filesystem::path& model, const CompileOptions& options) {
  const std::unique_ptr<Backend> backend = make_backend(options);
  return with_context(
      [&] { return model.string(); },
      [&] { return build(onnx::import_file(model, options, fold_small), *backend); });
}

Package compile_bytes(std::span<const std::byte> model, const CompileOptions& options) {
  const std::unique_ptr<Backend> backend = make_backend(options);
  return build(onnx::import_bytes(model, options, fold_small), *backend);
}

}  // namespace kiln
