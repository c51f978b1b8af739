#include <algorithm>

#include "common/base/convert.h"
#include "compiler/backends/cpu/ops.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

/// A smaller table is not worth the slower look-up.
constexpr int64_t kLeastTableElements = 1 << 14;

/// Where each of a packed matrix's columns begins. Its elements are `kPanelWidth` apart.
Ints column_starts(int64_t depth, int64_t columns) {
  Ints starts(columns);
  for (int64_t n = 0; n < columns; ++n)
    starts[n] = n / kPanelWidth * kPanelWidth * depth + n % kPanelWidth;
  return starts;
}

bool holds_rows_of(const Node& matmul, const Tensor& table) {
  const int64_t rows = table.shape()[0], depth = table.shape()[1];
  const Tensor* packed = matmul.input(1).constant();
  if (!packed || matmul.input(0).dim(-1) != depth || matmul.output().dim(-1) != rows) return false;
  const uint32_t* theirs = packed->elements<uint32_t>().data();
  const uint32_t* ours = table.elements<uint32_t>().data();
  for (const int64_t start : column_starts(depth, rows)) {
    for (int64_t k = 0; k < depth; ++k) {
      if (*ours++ != theirs[start + k * kPanelWidth]) return false;
    }
  }
  return true;
}

}  // namespace

void share_tied_tables(Graph& graph) {
  std::vector<const Node*> matmuls;
  for (const Node& node : graph) {
    if (node.op().as<PackedMatMul>() && node.is_used()) matmuls.push_back(&node);
  }
  for (Node& node : graph) {
    const auto* lookup = node.op().as<Gather>();
    const Tensor* table = lookup && lookup->axis == 0 ? node.input(0).constant() : nullptr;
    if (!table || table->dtype() != DType::kFloat32 || table->shape().size() != 2 ||
        table->size() < kLeastTableElements)
      continue;
    const auto tied = std::ranges::find_if(
        matmuls, [&](const Node* matmul) { return holds_rows_of(*matmul, *table); });
    if (tied == matmuls.end()) continue;

    graph.insert_before(node);
    const Tensor& packed = *(*tied)->input(1).constant();
    const int64_t depth = table->shape()[1];
    Ints steps = axis_range(0, depth);
    for (int64_t& step : steps) step *= kPanelWidth;
    const Value starts =
        gather(ints_constant(graph, column_starts(depth, table->shape()[0])), node.input(1), 0);
    const Value places = unsqueeze(starts, {-1}) + ints_constant(graph, steps);
    graph.replace_uses(node.output(),
                       gather(graph.add_constant(packed.reshaped({packed.size()})), places, 0));
  }
  graph.insert_at_end();
}

}  // namespace kiln::cpu
