#pragma once

#include <map>
#include <tuple>
#include <unordered_map>

#include "common/plugins/plugins.h"
#include "compiler/frontend/decoding_step.h"
#include "compiler/frontend/onnx/model_file.h"
#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {

/// What a node runs. The pointers are null if Kiln does not know it.
struct Callee {
  const Operator* op = nullptr;
  const FunctionProto* function = nullptr;
  /// Of the node's domain. If the model names none, it is the newest, as in ONNX Runtime.
  int64_t opset = 0;
  const PluginOperator* custom = nullptr;
};

/// A parsed model, with what all of its scopes share during one import.
class Model {
 public:
  /// `external` may be null. See `ImportOptions` for `branches_on_sizes`.
  Model(const StoredBytes& source, ExternalData* external, bool branches_on_sizes = false);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const ModelProto& proto() const { return proto_; }
  const GraphProto& graph() const { return *proto_.graph; }

  /// Must come before any import. Throws unless Kiln or a plugin has every operator in the model.
  void resolve_operators(Plugins plugins);

  /// `within` is the function that holds the node, or null.
  Callee callee(const NodeProto& node, const FunctionProto* within) const;

  /// Decodes each tensor once, however often its graph is imported.
  Tensor tensor(const TensorProto& proto);

  /// Has `tensor` give a copy of this value for an initializer of the outermost graph.
  void replace_initializer(const std::string& name, const Tensor& value);

  /// A seed for a random node that has none: another for each call, or always none.
  void set_seed(std::optional<int64_t> seed) { seed_ = seed; }
  std::optional<int64_t> next_seed();

  /// Null unless the model is imported as one.
  DecodingStep* step() const { return step_; }
  void set_step(DecodingStep* step) { step_ = step; }

  void set_spills_weights(bool spills) { spills_weights_ = spills; }

  /// Counts one node's import against the limit on work.
  void count_import();

  /// Whether an importer may branch on a size.
  bool ask_to_branch() { return has_branched_ = branches_on_sizes_; }
  bool has_branched() const { return has_branched_; }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  ModelProto proto_;
  std::shared_ptr<const MappedFile> file_;
  ExternalData* external_;
  Plugins plugins_;
  /// By domain, name and overload.
  std::map<Key, const FunctionProto*> functions_;
  std::unordered_map<const TensorProto*, Tensor> tensors_;
  int64_t sparse_bytes_ = 0;
  int64_t imports_left_ = 0;
  bool branches_on_sizes_;
  bool has_branched_ = false;
  std::optional<int64_t> seed_;
  DecodingStep* step_ = nullptr;
  bool spills_weights_ = false;
};

}  // namespace kiln::frontend::onnx
