#include "onnx/import.h"

#include "onnx/fingerprint.h"
#include "onnx/inputs.h"
#include "onnx/weights.h"

namespace kiln::onnx {
namespace {

ImportedModel import_model(const StoredBytes& source, ExternalData* external,
                           const ImportOptions& options, Folder folder) {
  Model model(source, external);
  model.resolve_operators(Plugins(options.plugins));
  const Names names = model.graph().output_names();
  if (names.empty()) fail("the model has no outputs");
  for (const std::string_view name : names) {
    if (name.empty()) fail("an output of the model has no name");
  }

  ImportedModel imported{std::make_unique<Graph>(folder), {names.begin(), names.end()}};
  Region region(*imported.graph);
  Scope scope(model, region);
  imported.fixed_axes = define_model_inputs(scope, options);
  define_weights(scope, options, imported);
  imported.graph->set_outputs(scope.import_graph(model.graph()));
  imported.graph->set_origin({});
  for (const NodeProto& node : model.graph().nodes) imported.node_names.emplace_back(node.name);
  if (options.for_profile) {
    imported.fingerprint = fingerprint(source, external);
    for (const auto& [name, value] : scope.values()) {
      if (value && value.name() != name) imported.aliases.emplace(value.name(), name);
    }
  }
  return imported;
}

}  // namespace

ImportedModel import_file(const std::filesystem::path& path, const ImportOptions& options,
                          Folder folder) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  ExternalData external(path);
  return import_model({file->bytes(), file}, &external, options, folder);
}

ImportedModel import_bytes(Bytes bytes, const ImportOptions& options, Folder folder) {
  return import_model({bytes, nullptr}, nullptr, options, folder);
}

std::map<std::string, Tensor> read_weights(const std::filesystem::path& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  ExternalData external(path);
  Model model({file->bytes(), file}, &external);
  std::map<std::string, Tensor> weights;
  for (const TensorProto& initializer : model.graph().initializers) {
    const Tensor value = model.tensor(initializer);
    weights.emplace(initializer.name, value.is_view() ? value.clone() : value);
  }
  return weights;
}

}  // namespace kiln::onnx
