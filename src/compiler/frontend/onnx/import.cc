#include "compiler/frontend/onnx/import.h"

#include "compiler/frontend/errors.h"
#include "compiler/frontend/onnx/fingerprint.h"
#include "compiler/frontend/onnx/inputs.h"
#include "compiler/frontend/onnx/model_info.h"
#include "compiler/frontend/onnx/weights.h"

namespace kiln::frontend::onnx {
namespace {

ImportedModel import_graph(Model& model, const ImportOptions& options, ConstantFolder folder) {
  model.resolve_operators(Plugins(options.plugins));
  for (const auto& [name, value] : options.initializers) model.replace_initializer(name, value);
  model.set_seed(options.seed);
  model.set_step(options.step);
  model.set_spills_weights(options.spills_weights);
  const Names names = model.graph().output_names();
  if (names.empty()) fail("the model has no outputs");
  for (const std::string_view name : names) {
    if (name.empty()) fail("an output of the model has no name");
  }

  ImportedModel imported{std::make_unique<Graph>(folder), {names.begin(), names.end()}};
  imported.metadata = metadata_of(model.proto());
  Region region(*imported.graph);
  Scope scope(model, region);
  imported.fixed_axes = define_model_inputs(scope, options);
  define_weights(scope, options, imported);
  imported.graph->set_outputs(
      scope.import_graph(model.graph(), {.varying_ranks = &imported.varying_ranks}));
  // A branch that was given up may have left an entry.
  std::erase_if(imported.varying_ranks, [&](const auto& entry) {
    return imported.graph->outputs()[entry.first].type().is_tensor();
  });
  imported.graph->set_origin({});
  for (const NodeProto& node : model.graph().nodes) imported.node_names.emplace_back(node.name);
  if (options.for_profile) {
    for (const auto& [name, value] : scope.values()) {
      if (value && value.name() != name) imported.aliases.emplace(value.name(), name);
    }
  }
  return imported;
}

ImportedModel import_model(const StoredBytes& source, ExternalData* external, ImportOptions options,
                           ConstantFolder folder) {
  Model model(source, external, options.branches_on_sizes);
  try {
    ImportedModel imported = import_graph(model, options, folder);
    if (options.for_profile && options.takes_fingerprint)
      imported.fingerprint = fingerprint(source, external);
    return imported;
  } catch (const Refusal& refusal) {
    const Needs& needs = refusal.needs;
    if (!model.has_branched()) {
      if (needs.values.empty() && needs.shapes.empty()) throw;
      throw NeedsSpecialization(refusal.what(), needs);
    }
  } catch (const Error&) {
    if (!model.has_branched()) throw;
  }
  // The branches may be too many, or lie in a loop that needs one rank. If the fault is the
  // model's, the error is plainer without them too.
  options.branches_on_sizes = false;
  return import_model(source, external, std::move(options), folder);
}

}  // namespace

ImportedModel import_files(ModelFiles files, const ImportOptions& options, ConstantFolder folder) {
  return import_model({files.model->bytes(), files.model}, &files.external, options, folder);
}

ImportedModel import_bytes(Bytes bytes, const ImportOptions& options, ConstantFolder folder) {
  return import_model({bytes, nullptr}, nullptr, options, folder);
}

std::map<std::string, Tensor> read_weights(const std::filesystem::path& path) {
  ModelFiles files = ModelFiles::open(path);
  Model model({files.model->bytes(), files.model}, &files.external);
  std::map<std::string, Tensor> weights;
  for (const TensorProto& initializer : model.graph().initializers) {
    const Tensor value = model.tensor(initializer);
    weights.emplace(initializer.name, value.is_view() ? value.clone() : value);
  }
  return weights;
}

}  // namespace kiln::frontend::onnx
