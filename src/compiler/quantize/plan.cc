#include "compiler/quantize/plan.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "common/op_defs/linear.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/shape.h"
#include "common/op_defs/window.h"
#include "compiler/ops/constants.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/stored_weights.h"
#include "compiler/quantize/blocks.h"
#include "compiler/quantize/kinds.h"
#include "compiler/quantize/speed.h"

namespace kiln {
namespace {

using Treatment = LayerPlan::Treatment;
/// Of the layers that are to compute in integers.
using PlansByNode = std::unordered_map<const Node*, LayerPlan*>;

/// The nearest tensor of the model that has the same values, apart from zeros. Null if none.
Value named_source(Value x) {
  while (x.name().empty()) {
    const auto padded = x.match<Pad>();
    const bool adds_zeros = padded && (!padded->input(1) || scalar_value(padded->input(1)) == 0.0);
    if (!adds_zeros && !x.match<Reshape>() && !x.match<Transpose>() && !x.match<Cast>()) return {};
    x = x.node().input(0);
  }
  return x;
}

/// Null unless the node is a layer.
Value weights_of(const Node& node) {
  if (!node.op().as<Conv>() && !node.op().as<MatMul>()) return {};
  const bool are_first = node.op().as<MatMul>() && !node.input(1).is_invariant();
  const Value weights = node.input(are_first ? 0 : 1);
  return is_float(weights.dtype()) && weights.is_invariant() && weights.type().size() != 0
             ? weights
             : Value();
}

/// The ranges of their activations differ widely from token to token.
bool is_transformer(const Graph& graph) {
  return std::ranges::any_of(graph, [](const Node& node) {
    return node.op().as<Attention>() || node.op().as<LayerNorm>();
  });
}

struct Verdict {
  Treatment treatment;
  std::string reason;
};

class LayerPlanner {
 public:
  LayerPlanner(const Graph& graph, const QuantizeOptions& options)
      : top_(graph),
        options_(options),
        prefers_dynamic_(options.activations == Activations::kDynamic ||
                         (options.activations == Activations::kAuto && options.profile &&
                          is_transformer(graph))) {}

  void add_layers(Graph& graph, std::vector<LayerPlan>& plans) const {
    for (Node& node : graph) {
      for (const auto& region : node.regions()) add_layers(*region, plans);
      const Value weights = weights_of(node);
      if (!weights) continue;
      const bool is_profiled = options_.profile && &graph == &top_;
      const TensorProfile* input =
          is_profiled ? find_entry(*options_.profile, node.input(0)) : nullptr;
      Verdict verdict = judge(node, input);
      const QuantizableLayer summary{node.origin().name, node.origin().op_type,
                                     weights.type().size().offset(), std::move(verdict.reason)};
      plans.push_back({&node, summary, verdict.treatment, input});
    }
  }

 private:
  Verdict judge(const Node& node, const TensorProfile* input) const {
    const Value weights = node.input(1);
    if (is_exempt(node, options_)) {
      const bool by_kind = names_operator(options_.float_kinds, node.origin().op_type);
      return {Treatment::kExempt, by_kind ? "it is in float_kinds" : "it is in float_layers"};
    }
    if (!weights.is_invariant()) return {Treatment::kFloat, "its weights are its first operand"};
    if (is_stored_weight(weights)) return {Treatment::kExempt, "it is quantized already"};
    if (!weights.constant()) {
      return {Treatment::kRefused, "its weights are replaceable, and scales depend on the weights"};
    }
    if (weights.dtype() != DType::kFloat32) {
      return {Treatment::kRefused,
              fmt::format("it computes in {}, not float32", dtype_name(weights.dtype()))};
    }
    if (node.op().as<MatMul>() && weights.rank() > 2) {
      return {Treatment::kFloat, "its weights are a batch of matrices"};
    }
    const Node* bias = find_bias(node);
    if (!is_finite(*weights.constant()) || (bias && !is_finite(*bias->input(1).constant()))) {
      return {Treatment::kFloat, "its weights are not all finite"};
    }
    Verdict verdict = judge_activations(node, input);
    const bool is_weight_only = verdict.treatment == Treatment::kFloat && options_.weights;
    return is_weight_only ? Verdict{Treatment::kWeightOnly} : verdict;
  }

  Verdict judge_activations(const Node& node, const TensorProfile* input) const {
    const bool is_matmul = node.op().as<MatMul>() != nullptr;
    if (is_matmul && asks_for_blocks(options_)) return {Treatment::kBlocks};
    if (is_matmul && prefers_dynamic_) return {Treatment::kDynamic};
    if (!options_.profile) return {Treatment::kFloat, "there is no profile"};
    if (!is_matmul && node.output().rank() > 4) {
      return {Treatment::kFloat, "it has more than two spatial axes"};
    }
    if (input && input->non_finite > 0) {
      return {Treatment::kFloat, "its input held infinities or NaN"};
    }
    if (input) return {Treatment::kStatic};

    const bool is_nested = &node.graph() != &top_;
    if (const Value source = named_source(node.input(0));
        source && !is_nested && !source.is_invariant()) {
      return {Treatment::kRefused,
              fmt::format("the profile has no entry for its input '{}'", source.name())};
    }
    if (is_matmul && options_.activations == Activations::kAuto) return {Treatment::kDynamic};
    return {Treatment::kFloat, is_nested ? "profiles do not cover loops and branches"
                                         : "its input is not a tensor of the model"};
  }

  const Graph& top_;
  const QuantizeOptions& options_;
  bool prefers_dynamic_;
};

/// The nodes whose results reach a static layer through nothing but `lies_between_layers`.
std::unordered_set<const Node*> find_feeders(const Graph& graph, const PlansByNode& plans) {
  std::unordered_set<const Node*> feeders;
  for (auto position = graph.end(); position != graph.begin();) {
    const Node& node = *--position;
    const auto plan = plans.find(&node);
    const bool is_static = plan != plans.end() && plan->second->treatment == Treatment::kStatic;
    if (!is_static && !(feeders.contains(&node) && lies_between_layers(node.op()))) continue;
    for (const Value input : node.inputs()) feeders.insert(&input.node());
  }
  return feeders;
}

/// After these functions, whole channels lie in the shallow dip below zero, which is about one step
/// of a grid that holds the other channels' peaks. A depthwise layer magnifies such a channel's
/// error, where a dense one averages it away. Rounding them costs EfficientNet-B0 14 points of
/// top-1.
bool is_fragile(const Node& layer) {
  return is_depthwise(layer) && layer.op().as<Conv>()->groups > 1 &&
         flat_below(layer.input(0).node().op());
}

/// Goes forward, so that a run of narrow layers returns to float one by one.
void spare_layers(const Graph& graph, const PlansByNode& plans, bool quantizes_weights) {
  const std::unordered_set<const Node*> feeders = find_feeders(graph, plans);
  std::unordered_set<const Node*> in_bytes;
  for (const Node& node : graph) {
    for (const auto& region : node.regions()) spare_layers(*region, plans, quantizes_weights);
    const bool gets_bytes = std::ranges::any_of(
        node.inputs(), [&](Value x) { return x && in_bytes.contains(&x.node()); });
    if (gets_bytes && lies_between_layers(node.op())) in_bytes.insert(&node);
    const auto found = plans.find(&node);
    if (found == plans.end()) continue;
    LayerPlan& plan = *found->second;
    const bool is_dynamic = plan.treatment == Treatment::kDynamic;
    if (!is_fragile(node) &&
        !is_faster_in_float(node, {is_dynamic, gets_bytes, feeders.contains(&node)})) {
      in_bytes.insert(&node);
    } else if (quantizes_weights) {
      plan.treatment = Treatment::kWeightOnly;
    } else {
      plan.treatment = Treatment::kFloat;
      plan.summary.reason = is_fragile(node)
                                ? "it is depthwise, and follows SiLU, GELU or hard swish"
                                : "it is faster in float";
    }
  }
}

}  // namespace

std::vector<LayerPlan> plan_layers(Graph& graph, const QuantizeOptions& options) {
  std::vector<LayerPlan> plans;
  LayerPlanner(graph, options).add_layers(graph, plans);
  if (options.precision != DType::kInt8 || options.assert_all_quantized) return plans;
  PlansByNode in_integers;
  for (LayerPlan& plan : plans) {
    if (plan.treatment != Treatment::kStatic && plan.treatment != Treatment::kDynamic) continue;
    in_integers[plan.node] = &plan;
  }
  spare_layers(graph, in_integers, options.weights.has_value());
  return plans;
}

bool is_exempt(const Node& node, const QuantizeOptions& options) {
  return names_operator(options.float_kinds, node.origin().op_type) ||
         std::ranges::count(options.float_layers, node.origin().name) > 0;
}

const TensorProfile* find_entry(const Profile& profile, Value x) {
  const Value source = named_source(x);
  const auto entry = source ? profile.tensors.find(source.name()) : profile.tensors.end();
  return entry == profile.tensors.end() ? nullptr : &entry->second;
}

bool lies_between_layers(const Op& op) {
  return picks_elements(op) || op.as<Unary>() || op.as<Binary>() || op.as<Concat>();
}

std::optional<float> flat_below(const Op& op) {
  const auto* unary = op.as<Unary>();
  switch (unary ? unary->fn : UnaryFn::kNeg) {
    case UnaryFn::kHardSwish: return -3;
    case UnaryFn::kGelu:
    case UnaryFn::kGeluTanh: return -3.5F;
    case UnaryFn::kSilu: return -8;
    default: return std::nullopt;
  }
}

bool is_depthwise(const Node& layer) {
  const auto* conv = layer.op().as<Conv>();
  return conv && layer.input(1).dim(1) == 1 && layer.input(1).dim(0) == conv->groups;
}

int64_t channel_axis(const Node& layer) {
  return layer.op().as<Conv>() ? 1 : layer.output().rank() - 1;
}

Node* find_bias(const Node& layer) {
  const Value sums = layer.output();
  if (!is_used_once(sums) || !sums.uses()[0].user->op().as<Binary>()) return nullptr;
  Node* user = sums.uses()[0].user;
  const auto sum = match_binary(user->output(), BinaryFn::kAdd);
  return sum && sum->b.constant() && is_vector_along(sum->b, sums.shape(), channel_axis(layer))
             ? user
             : nullptr;
}

bool is_finite(const Tensor& floats) {
  return std::ranges::all_of(floats.elements<float>(), [](float x) { return std::isfinite(x); });
}

}  // namespace kiln
