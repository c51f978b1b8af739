#include "quantize/activations.h"

#include <algorithm>
#include <unordered_set>

#include "ir/structure.h"
#include "ops/constants.h"
#include "ops/quantize.h"
#include "passes/moves.h"
#include "passes/patterns.h"
#include "quantize/calibrate.h"

namespace kiln {
namespace {

using NodeSet = std::unordered_set<const Node*>;

/// The nodes that a backend can compute from integer sums without a float tensor between.
NodeSet find_integer_results(const Graph& graph, const NodeSet& layers) {
  NodeSet results = layers;
  const auto is_result = [&](Value x) { return x && results.contains(&x.node()); };
  for (const Node& node : graph) {
    const Op& op = node.op();
    const bool follows = picks_elements(op) || op.as<Unary>() || op.as<Binary>() || op.as<Concat>();
    if (follows && std::ranges::any_of(node.inputs(), is_result)) results.insert(&node);
  }
  return results;
}

/// Whether `x` is the second of two convolutions that are added up, as in a projecting shortcut.
bool is_shortcut(Value x, const NodeSet& layers) {
  const auto is_convolution = [&](Value y) {
    const auto biased = match_binary(y, BinaryFn::kAdd);
    const Value sums = biased && biased->b.constant() ? biased->a : y;
    return is_used_once(y) && sums.match<Conv>() && layers.contains(&sums.node());
  };
  if (!is_convolution(x) || !x.uses()[0].user->op().as<Binary>()) return false;
  const auto sum = match_binary(x.uses()[0].user->output(), BinaryFn::kAdd);
  return sum && sum->b == x && sum->a.shape() == x.shape() && is_convolution(sum->a);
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

  for (auto position = graph.begin(); position != graph.end();) {
    const Node& node = *position++;
    if (!integer_results.contains(&node)) continue;
    const Value x = node.output();
    const TensorProfile* entry = find_entry(*options_.profile, x);
    if (!entry || entry->non_finite > 0 || std::ranges::any_of(x.uses(), needs_floats) ||
        !(std::ranges::any_of(x.uses(), needs_integers) || is_shortcut(x, layers))) {
      continue;
    }
    graph.insert_before(*position);
    graph.set_origin(node.origin());
    interpose(x, [&] { return rounded(x, grid_for(x, *entry)); });
  }
}

Value StaticActivations::rounded_input(const LayerPlan& plan) {
  const Value x = plan.node->input(0);
  return made_.contains(&x.node()) ? x : rounded(x, grid_for(x, *plan.input));
}

Grid StaticActivations::grid_for(Value x, const TensorProfile& entry) {
  // Elements that are on a grid already stay on it, since another would only add error.
  while (picks_elements(x.node().op())) x = x.node().input(0);
  if (const auto inherited = made_.find(&x.node()); inherited != made_.end()) {
    return inherited->second;
  }
  const auto [found, is_new] = calibrated_.try_emplace(&entry);
  if (is_new) {
    const CalibratedRange range = calibrate(entry, options_);
    found->second = choose_grid(range.min, range.max, options_.schema, options_.precision);
  }
  return found->second;
}

Value StaticActivations::rounded(Value x, Grid grid) {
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
