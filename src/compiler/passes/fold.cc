#include "compiler/passes/fold.h"

#include <algorithm>

#include "common/op_defs/shape.h"
#include "compiler/passes/evaluate.h"
#include "compiler/passes/fold_sizes.h"
#include "compiler/passes/stored_weights.h"
#include "kernels/portable/kernels.h"

namespace kiln {
namespace {

/// Enough for shapes, axes, biases and masks, and quick to compute whether needed or not.
constexpr int64_t kSmallElements = 1 << 12;
/// How far folding may enlarge its inputs: an attention mask is worth storing, a batch of them not.
constexpr int64_t kMaxGrowth = 1 << 18;

/// A branch may never run, so its constants must not take all the memory there is.
constexpr int64_t kMaxRegionGrowth = 1 << 26;

/// `limit` gives the most elements of a result, from the number in the inputs.
Values fold(const KernelList& kernels, Node& node, int64_t (*limit)(int64_t)) {
  std::vector<const Tensor*> inputs;
  int64_t input_elements = 0;
  for (const Value input : node.inputs()) {
    if (input && !input.constant()) return {};
    inputs.push_back(input ? input.constant() : nullptr);
    if (input) input_elements += inputs.back()->size();
  }
  if (node.op().as<Reshape>()) {
    const std::optional<Ints> shape = to_ints(node.output().shape());
    if (!shape || product(*shape) != input_elements) return {};
    return {node.graph().add_constant(inputs[0]->reshaped(*shape))};
  }
  Values results;
  if (auto tensors = evaluate(kernels, node, inputs, limit(input_elements))) {
    for (Tensor& tensor : *tensors)
      results.push_back(node.graph().add_shared_constant(std::move(tensor)));
  }
  return results;
}

}  // namespace

Values fold_small(Node& node) {
  // Who will read it is not known yet.
  if (node.op().as<Dequantize>() && is_stored_weight(node.output())) return {};
  Values results = fold(portable::kernels(), node, [](int64_t) { return kSmallElements; });
  return results.empty() ? fold_sizes(node) : results;
}

Values fold_constants(Node& node) {
  if (node.output_count() == 1) {
    if (should_stay_stored(node.output())) return {};
    if (const Value absorbed = absorb_into_weight(node)) return {absorbed};
  }
  const auto is_constant = [](Value input) { return !input || input.constant(); };
  if (node.op().has_decomposition() && node.output().is_invariant() &&
      std::ranges::all_of(node.inputs(), is_constant) &&
      !find_kernel(portable::kernels(), node.op().name())) {
    return {node.op().decomposed(node.inputs())};
  }
  // Twice, for weights that are stored two to a byte.
  Values results =
      fold(portable::kernels(), node, [](int64_t inputs) { return 2 * inputs + kMaxGrowth; });
  return results.empty() ? fold_sizes(node) : results;
}

Values fold_large(Node& node) {
  return fold(portable::kernels(), node,
              [](int64_t inputs) { return 2 * inputs + kMaxRegionGrowth; });
}

Values fold_with(const KernelList& kernels, Node& node) {
  return fold(kernels, node, [](int64_t) { return kMaxSize; });
}

void own_constants(Graph& graph) {
  for (auto position = graph.begin(); position != graph.end();) {
    Node& node = *position++;
    const Tensor* tensor = node.output_count() == 1 ? node.output().constant() : nullptr;
    if (!tensor || !tensor->is_view()) continue;
    graph.insert_before(node);
    graph.replace_uses(node.output(), graph.add_shared_constant(tensor->clone()));
    graph.erase(node);
  }
  graph.insert_at_end();
}

}  // namespace kiln
