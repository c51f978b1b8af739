#include "compiler/frontend/onnx/model.h"
#include "common/base/spill.h"

#include <algorithm>

#include "compiler/frontend/errors.h"
#include "compiler/frontend/limits.h"
#include "compiler/frontend/onnx/custom.h"
#include "compiler/frontend/onnx/node_order.h"
#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/tensor_proto.h"

namespace kiln::frontend::onnx {
namespace {

/// As of onnx 1.22. A later opset may give an operator another meaning.
constexpr OpsetProto kNewestOpsets[] = {
    {kDefaultDomain, 27},    {kMlDomain, 5},
    {"ai.onnx.preview", 1},  {"ai.onnx.preview.training", 1},
    {"ai.onnx.training", 1}, {kMicrosoftDomain, 1},
};

/// Stands for the newest version of a domain that is not among those.
constexpr int64_t kAnyOpset = std::numeric_limits<int32_t>::max();

/// What to do about an operator that only ONNX Runtime's own tools write, if it is one.
std::string_view export_advice(const NodeProto& node) {
  if (node.domain == "com.microsoft.nchwc" || node.domain == "com.ms.internal.nhwc" ||
      (node.domain == kMicrosoftDomain &&
       (node.op_type.starts_with("Nhwc") || node.op_type == "QLinearConv" ||
        node.op_type == "EPContext"))) {
    return "ONNX Runtime saved this file for one kind of processor; use the model that it was made "
           "from, or save it at a level no higher than ORT_ENABLE_EXTENDED";
  }
  if (node.domain == kMicrosoftDomain &&
      (node.op_type.ends_with("Search") || node.op_type == "Sampling")) {
    return "this file holds ONNX Runtime's generation loop; export the encoder and the decoder as "
           "models of their own, with the past keys and values as inputs";
  }
  return {};
}

int64_t find_version(std::span<const OpsetProto> opsets, std::string_view domain) {
  int64_t version = 0;
  for (const OpsetProto& opset : opsets) {
    if (opset.domain == domain) version = std::max(version, opset.version);
  }
  return version;
}

const Operator* find_operator(const NodeProto& node, int64_t opset) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, std::vector<const Operator*>> index;
    for (const Operator& op : operators()) index[op.name].push_back(&op);
    return index;
  }();
  const auto found = by_name.find(node.op_type);
  if (found == by_name.end()) return nullptr;
  const Operator* best = nullptr;
  for (const Operator* op : found->second) {
    if (op->domain != node.domain || op->since > opset) continue;
    if (!best || op->since > best->since) best = op;
  }
  return best;
}

/// Visits each reachable node once, to refuse a model before any real work is done.
class ModelScanner {
 public:
  explicit ModelScanner(const Model& model) : model_(model) {}

  /// Returns the number of nodes, with function calls expanded.
  int64_t run() {
    const Extent extent = visit(model_.graph(), nullptr, 0);
    if (!unsupported_.empty()) fail("{}", unsupported_text());
    return extent.nodes;
  }

 private:
  static constexpr size_t kNodesShown = 3;

  struct Extent {
    int64_t nodes = 0;
    int levels = 0;  ///< Of nesting below it.
  };

  static void check_nesting(int depth) {
    if (depth > kMaxNesting) fail("the model nests more than {} levels deep", kMaxNesting);
  }

  Extent visit(const GraphProto& graph, const FunctionProto* within, int depth) {
    check_nesting(depth);
    Extent total{std::ssize(graph.nodes)};
    const auto include = [&](const Extent& inner) {
      total.nodes += inner.nodes;
      total.levels = std::max(total.levels, inner.levels + 1);
      check_nesting(depth + total.levels);
      if (total.nodes > kMaxNodes) {
        fail("the model has more than {} nodes once its functions are expanded", kMaxNodes);
      }
    };
    for (const NodeProto& node : graph.nodes) {
      const Callee callee = model_.callee(node, within);
      if (callee.function) {
        include(visit(*callee.function, depth + 1));
      } else {
        check_operator(node, callee, within);
      }
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) include(visit(*attribute.graph, within, depth + 1));
      }
    }
    return total;
  }

  Extent visit(const FunctionProto& function, int depth) {
    const auto [entry, is_new] = functions_.try_emplace(&function);
    if (is_new) entry->second = visit(function.body, &function, depth);
    if (!entry->second) fail("the function '{}' calls itself", function.name);
    return *entry->second;
  }

  void check_operator(const NodeProto& node, const Callee& callee, const FunctionProto* within) {
    if (callee.custom) return;
    const int64_t newest = find_version(kNewestOpsets, node.domain);
    if (newest != 0 && callee.opset > newest) {
      fail(
          "the model uses opset {} of {}, and the newest that Kiln knows is {}; export it with an "
          "older opset",
          callee.opset, node.domain, newest);
    }
    if (callee.op) return;
    if (const std::string_view advice = export_advice(node); !advice.empty()) {
      advice_.insert(advice);
    } else if (newest == 0) {
      advice_.insert("if a plugin defines one, pass its library with --plugin or plugins=");
    }
    const std::string opset = callee.opset == kAnyOpset ? "for which the model names no opset"
                                                        : fmt::format("opset {}", callee.opset);
    unsupported_[fmt::format("{} (domain {}, {})", node.op_type, node.domain, opset)].push_back(
        within ? fmt::format("{}/{}", within->name, node.name) : std::string(node.name));
  }

  std::string unsupported_text() {
    std::string text =
        unsupported_.size() == 1
            ? "the model uses an unsupported operator:"
            : fmt::format("the model uses {} unsupported operators:", unsupported_.size());
    for (auto& [op, nodes] : unsupported_) {
      const size_t count = nodes.size();
      nodes.resize(std::min(count, kNodesShown));
      text += fmt::format("\n  {}: node{} {}", op, count == 1 ? "" : "s", quoted_list(nodes));
      if (count > kNodesShown) text += fmt::format(" and {} more", count - kNodesShown);
    }
    for (const std::string_view advice : advice_) text.append("\n").append(advice);
    return text;
  }

  const Model& model_;
  /// A function's entry is empty while it is being visited.
  std::map<const FunctionProto*, std::optional<Extent>> functions_;
  std::map<std::string, std::vector<std::string>> unsupported_;
  std::set<std::string_view> advice_;
};

}  // namespace

Model::Model(const StoredBytes& source, ExternalData* external, bool branches_on_sizes)
    : proto_(read_model_file(source.bytes)),
      file_(source.file),
      external_(external),
      branches_on_sizes_(branches_on_sizes) {
  if (external) external->find_files(proto_);
  order_nodes(*proto_.graph);
  for (FunctionProto& function : proto_.functions) {
    order_nodes(function.body);
    const Key key{function.domain, function.name, function.overload};
    if (!functions_.emplace(key, &function).second) {
      fail("the model defines the function '{}' twice", function.name);
    }
  }
}

void Model::resolve_operators(Plugins plugins) {
  check_not_built_in(plugins);
  plugins_ = std::move(plugins);
  imports_left_ = ModelScanner(*this).run() * kMaxImportsPerNode + kSpareImports;
}

Callee Model::callee(const NodeProto& node, const FunctionProto* within) const {
  int64_t opset = within ? find_version(within->opsets, node.domain) : 0;
  if (opset == 0) opset = find_version(proto_.opsets, node.domain);
  if (opset == 0) opset = find_version(kNewestOpsets, node.domain);
  if (opset == 0) opset = kAnyOpset;
  if (const PluginOperator* custom = plugins_.find(node.domain, node.op_type, opset)) {
    return {.opset = opset, .custom = custom};
  }
  const auto function = functions_.find({node.domain, node.op_type, node.overload});
  if (function != functions_.end()) return {nullptr, function->second, opset};
  return {find_operator(node, opset), nullptr, opset};
}

Tensor Model::tensor(const TensorProto& proto) {
  if (const auto found = tensors_.find(&proto); found != tensors_.end()) return found->second;
  try {
    if (proto.sparse_indices) {
      sparse_bytes_ += checked_element_count(proto.dense_dims) *
                       static_cast<int64_t>(element_size(dtype_from_onnx(proto.data_type)));
      if (sparse_bytes_ > kMaxSparseBytes) {
        fail("the model's sparse tensors need more than {} bytes once dense", kMaxSparseBytes);
      }
    }
    constexpr size_t kLeastSpilled = size_t{1} << 18;
    const Tensor tensor = decode_tensor(proto, file_, external_);
    const bool spills = spills_weights_ && !tensor.is_view() && is_float(tensor.dtype()) &&
                        tensor.byte_size() >= kLeastSpilled;
    return tensors_[&proto] = spills ? spilled(tensor) : tensor;
  } catch (const Error& error) {
    if (proto.name.empty()) refuse("its tensor: {}", error.what());
    refuse("tensor '{}': {}", proto.name, error.what());
  }
}

void Model::replace_initializer(const std::string& name, const Tensor& value) {
  const auto found = std::ranges::find(graph().initializers, name, &TensorProto::name);
  if (found == graph().initializers.end()) fail("the model has no initializer '{}'", name);
  const DType dtype = dtype_from_onnx(found->data_type);
  const Ints& shape = found->sparse_indices ? found->dense_dims : found->dims;
  if (value.dtype() != dtype || value.shape() != shape) {
    fail("initializer '{}' is {}{}, but its new value is {}{}", name, dtype_name(dtype),
         shape_text(shape), dtype_name(value.dtype()), shape_text(value.shape()));
  }
  tensors_[&*found] = value.clone();
}

std::optional<int64_t> Model::next_seed() {
  // A step of a linear congruential generator, so that nearby seeds share no node's.
  if (seed_) seed_ = static_cast<int64_t>(static_cast<uint64_t>(*seed_) * 6364136223846793005U + 1);
  return seed_;
}

void Model::count_import() {
  if (--imports_left_ >= 0) return;
  refuse(
      "the model's control flow needs more than {} copies of each node; fix the dynamic sizes "
      "that it depends on (--dim NAME=N)",
      kMaxImportsPerNode);
}

}  // namespace kiln::frontend::onnx
