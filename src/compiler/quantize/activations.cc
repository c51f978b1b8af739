#include "compiler/quantize/activations.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/structure.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/quantize.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

using NodeSet = std::unordered_set<const Node*>;

/// The nodes that a backend can compute from integer sums without a float tensor between.
NodeSet find_integer_results(const Graph& graph, const NodeSet& layers) {
  NodeSet results = layers;
  const auto is_result = [&](Value x) { return x && results.contains(&x.node()); };
  for (const Node& node : graph) {
    if (lies_between_layers(node.op()) && std::ranges::any_of(node.inputs(), is_result)) {
      results.insert(&node);
    }
  }
  return results;
}

/// Whether one of `layers` is a convolution that gives `x`, and it has one user.
bool is_convolution(Value x, const NodeSet& layers) {
  const auto biased = match_binary(x, BinaryFn::kAdd);
  const Value sums = biased && biased->b.constant() ? biased->a : x;
  return is_used_once(x) && sums.match<Conv>() && layers.contains(&sums.node());
}

/// Whether `x` is the second of two convolutions that are added up, as in a projecting shortcut.
bool is_shortcut(Value x, const NodeSet& layers) {
  if (!is_convolution(x, layers) || !x.uses()[0].user->op().as<Binary>()) return false;
  const auto sum = match_binary(x.uses()[0].user->output(), BinaryFn::kAdd);
  return sum && sum->b == x && sum->a.shape() == x.shape() && is_convolution(sum->a, layers);
}

/// Whether one of `layers` reads it, directly or through pools, moves and concatenations.
bool reaches_layer(Value::Use use, const NodeSet& layers) {
  if (layers.contains(use.user)) return true;
  return (picks_elements(use.user->op()) || use.user->op().as<Concat>()) &&
         std::ranges::any_of(use.user->output().uses(),
                             [&](Value::Use next) { return reaches_layer(next, layers); });
}

/// Makes the users of `x` read `change(x)`.
void interpose(Value x, FunctionRef<Value()> change) {
  Graph& graph = x.graph();
  const Value stand_in = graph.add_constant(Tensor());
  graph.replace_uses(x, stand_in);
  graph.replace_uses(stand_in, change());
  graph.erase(stand_in.node());
}

}  // namespace

void StaticActivations::round_between_layers(Graph& graph, const std::vector<LayerPlan>& plans) {
  NodeSet layers;
  NodeSet other_layers;
  for (const LayerPlan& plan : plans) {
    (plan.treatment == LayerPlan::Treatment::kStatic ? layers : other_layers).insert(plan.node);
  }
  const NodeSet integer_results = find_integer_results(graph, layers);
  const auto needs_integers = [&](Value::Use use) { return layers.contains(use.user); };
  const auto needs_floats = [&](Value::Use use) {
    return use.user->op().as<Return>() || other_layers.contains(use.user) ||
           is_exempt(*use.user, options_);
  };
  // As a U-Net's skip connection does. With one use, the backend moves the rounding up by itself.
  const auto forks_to_layers = [&](Value x) {
    return x.uses().size() > 1 && std::ranges::all_of(x.uses(), [&](Value::Use use) {
             return reaches_layer(use, layers);
           });
  };

  for (auto position = graph.begin(); position != graph.end();) {
    Node& node = *position++;
    if (!integer_results.contains(&node)) continue;
    const Value x = node.output();
    const TensorProfile* entry = find_entry(*options_.profile, x);
    if (!entry || entry->non_finite > 0 || std::ranges::any_of(x.uses(), needs_floats) ||
        !(std::ranges::any_of(x.uses(), needs_integers) || is_shortcut(x, layers) ||
          forks_to_layers(x))) {
      continue;
    }
    const TensorProfile* joint = joint_entry(x, *entry);
    const QuantGrid grid = grid_for(x, joint ? *joint : *entry);
    if (flat_below(node.op()) && is_convolution(node.input(0), layers) &&
        !is_exempt(node, options_)) {
      round_operand(node, *entry);
    }
    graph.insert_before(*position);
    graph.set_origin(node.origin());
    interpose(x, [&] { return rounded(x, grid); });
  }
}

void StaticActivations::round_operand(Node& activation, const TensorProfile& result) {
  // None of those functions lies farther below its operand than this.
  constexpr float kLargestDip = 0.4F;
  const Value x = activation.input(0);
  const TensorProfile* entry = find_entry(*options_.profile, x);
  if (!entry || entry->non_finite > 0 || options_.precision != DType::kInt8) return;
  const QuantGrid grid = choose_grid(std::max(entry->min, *flat_below(activation.op())),
                                     std::min(entry->max, range_of(result).max + kLargestDip),
                                     options_.schema, options_.precision);
  x.graph().insert_before(activation);
  interpose(x, [&] { return rounded(x, grid); });
}

Value StaticActivations::rounded_input(const LayerPlan& plan) {
  const Value x = plan.node->input(0);
  return made_.contains(&x.node()) ? x : rounded(x, grid_for(x, *plan.input));
}

const TensorProfile* StaticActivations::joint_entry(Value x, const TensorProfile& own) {
  // Such a grid costs less accuracy than rounding twice.
  constexpr float kSlightlyWider = 1.5F;
  for (const Value::Use use : x.uses()) {
    const TensorProfile* joint =
        use.user->op().as<Concat>() ? find_entry(*options_.profile, use.user->output()) : nullptr;
    if (!joint || joint->non_finite > 0) continue;
    const CalibratedRange theirs = range_of(*joint), ours = range_of(own);
    const float span = ours.max - ours.min, slack = span / 4;
    if (theirs.max - theirs.min <= kSlightlyWider * span && theirs.min <= ours.min + slack &&
        theirs.max >= ours.max - slack)
      return joint;
  }
  return nullptr;
}

QuantGrid StaticActivations::grid_for(Value x, const TensorProfile& entry) {
  // Elements that are on a grid already stay on it, since another would only add error.
  while (picks_elements(x.node().op())) x = x.node().input(0);
  if (const auto inherited = made_.find(&x.node()); inherited != made_.end()) {
    return inherited->second;
  }
  const CalibratedRange range = range_of(entry);
  return choose_grid(range.min, range.max, options_.schema, options_.precision);
}

CalibratedRange StaticActivations::range_of(const TensorProfile& entry) {
  const auto [found, is_new] = calibrated_.try_emplace(&entry);
  if (is_new) found->second = calibrate(entry, options_);
  return found->second;
}

Value StaticActivations::rounded(Value x, QuantGrid grid) {
  // Processors multiply unsigned bytes by signed ones, so int8 is shifted to uint8.
  const bool is_byte = options_.precision == DType::kInt8;
  const DType to = is_byte ? DType::kUint8 : options_.precision;
  const Value scale = scalar_like(x, grid.scale);
  const Value zero_point = scalar(x.graph(), grid.offset + (is_byte ? 128 : 0), to);
  const Value result = dequantize({}, quantize({to}, x, scale, zero_point), scale, zero_point);
  made_.emplace(&result.node(), grid);
  return result;
}

}  // namespace kiln
