#include "onnx/import.h"

#include "onnx/inputs.h"

namespace kiln::onnx {
namespace {

ImportedModel import_model(const StoredBytes& source, ExternalData* external,
                           const CompileOptions& options, Folder folder) {
  Model model(source, external);
  const Names names = model.graph().output_names();
  if (names.empty()) fail("the model has no outputs");
  for (const std::string_view name : names) {
    if (name.empty()) fail("an output of the model has no name");
  }

  auto graph = std::make_unique<Graph>(folder);
  Region region(*graph);
  Scope scope(model, region);
  define_model_inputs(scope, options);
  graph->set_outputs(scope.import_graph(model.graph()));
  graph->set_origin({});
  return {std::move(graph), {names.begin(), names.end()}};
}

}  // namespace

ImportedModel import_file(const std::filesystem::path& path, const CompileOptions& options,
                          Folder folder) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  ExternalData external(path);
  return import_model({file->bytes(), file}, &external, options, folder);
}

ImportedModel import_bytes(Bytes bytes, const CompileOptions& options, Folder folder) {
  return import_model({bytes, nullptr}, nullptr, options, folder);
}

}  // namespace kiln::onnx
