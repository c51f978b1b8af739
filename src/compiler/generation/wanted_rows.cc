#include "compiler/generation/wanted_rows.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "common/op_defs/blocks.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/normalize.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"

namespace kiln::generation {
namespace {

bool is_shared_by_rows(Value x) { return !x || x.is_invariant(); }

/// Whether each row of its result comes from the same row of its operands alone.
bool is_by_row(const Node& node, const Dim& rows) {
  const auto has_rows = [&](Value x) { return x.rank() > 0 && x.dim(0) == rows; };
  const bool is_by_element = is_elementwise(node.op());
  if (!(is_by_element || node.op().is_any<Reshape, MatMul, BlockMatMul, LayerNorm>()) ||
      node.output_count() != 1 || !has_rows(node.output())) {
    return false;
  }
  return std::ranges::all_of(node.inputs(), [&](Value input) {
    if (is_shared_by_rows(input)) return true;
    return has_rows(input) &&
           (is_by_element ? input.rank() == node.output().rank() : input == node.input(0));
  });
}

/// In the graph's order.
std::vector<const Node*> nodes_to_narrow(Value output) {
  std::vector<const Node*> nodes;
  for (const Node& node : output.graph()) nodes.push_back(&node);
  // The last one stands for the graph's outputs.
  std::set<const Node*> narrowed = {nodes.back()};
  const auto is_narrowed = [&](Value::Use use) { return narrowed.contains(use.user); };
  for (const Node* node : nodes | std::views::reverse) {
    if (is_by_row(*node, output.dim(0)) && std::ranges::all_of(node->output().uses(), is_narrowed))
      narrowed.insert(node);
  }
  nodes.pop_back();
  std::erase_if(nodes, [&](const Node* node) { return !narrowed.contains(node); });
  return nodes;
}

}  // namespace

Value wanted_rows(Value output, Value wanted) {
  Graph& graph = output.graph();
  std::map<std::pair<const Node*, int>, Value> rows;
  const auto remember = [&](Value whole, Value part) {
    // So that a profile's entry still applies.
    if (part.name().empty()) part.set_name(whole.name());
    return rows[{&whole.node(), whole.index()}] = part;
  };
  const auto rows_of = [&](Value x) {
    if (is_shared_by_rows(x)) return x;
    const auto known = rows.find({&x.node(), x.index()});
    return known != rows.end() ? known->second : remember(x, gather(x, wanted, 0));
  };
  for (const Node* node : nodes_to_narrow(output)) {
    graph.set_origin(node->origin());
    Values inputs = node->inputs();
    std::ranges::transform(inputs, inputs.begin(), rows_of);
    Dims shape = node->output().shape();
    shape[0] = wanted.dim(0);
    remember(node->output(),
             node->op().as<Reshape>() ? reshape(inputs[0], shape) : graph.add(node->op(), inputs));
  }
  return rows_of(output);
}

}  // namespace kiln::generation
