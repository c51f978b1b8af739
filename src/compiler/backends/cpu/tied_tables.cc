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

/// A packed matrix has element `k` of column `n` at `starts[n] + steps[k]`.
struct PackedPlaces {
  Ints starts;
  Ints steps;

  /// `together` elements of a column lie side by side.
  PackedPlaces(int64_t depth, int64_t columns, int64_t together) : starts(columns), steps(depth) {
    for (int64_t n = 0; n < columns; ++n) {
      starts[n] =
          n / kPanelWidth * kPanelWidth * round_up(depth, together) + n % kPanelWidth * together;
    }
    for (int64_t k = 0; k < depth; ++k)
      steps[k] = k / together * together * kPanelWidth + k % together;
  }

  template <class Bits>
  bool holds(const Tensor& packed, const Tensor& table) const {
    const Bits* theirs = packed.elements<Bits>().data();
    const Bits* ours = table.elements<Bits>().data();
    return std::ranges::all_of(starts, [&](int64_t start) {
      return std::ranges::all_of(steps,
                                 [&](int64_t step) { return *ours++ == theirs[start + step]; });
    });
  }
};

/// Null unless the matmul's weights are the rows of the table that `lookup` reads.
std::optional<PackedPlaces> find_rows(const Node& matmul, const Node& lookup) {
  const Tensor& table = *lookup.input(0).constant();
  const int64_t rows = table.shape()[0], depth = table.shape()[1];
  const Tensor* packed = matmul.input(1).constant();
  if (!packed || matmul.input(0).dim(-1) != depth || matmul.output().dim(-1) != rows)
    return std::nullopt;
  const bool is_paired = packed->dtype() == DType::kBfloat16;
  PackedPlaces places(depth, rows, is_paired ? 2 : 1);
  const bool is_tied = is_paired
                           ? lookup.origin().allows_bfloat16 &&
                                 places.holds<uint16_t>(*packed, converted(table, DType::kBfloat16))
                           : places.holds<uint32_t>(*packed, table);
  return is_tied ? std::optional(std::move(places)) : std::nullopt;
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
    for (const Node* matmul : matmuls) {
      const std::optional<PackedPlaces> rows = find_rows(*matmul, node);
      if (!rows) continue;
      graph.insert_before(node);
      const Tensor& packed = *matmul->input(1).constant();
      const Value starts = gather(ints_constant(graph, rows->starts), node.input(1), 0);
      const Value places = unsqueeze(starts, {-1}) + ints_constant(graph, rows->steps);
      const Value found = gather(graph.add_constant(packed.reshaped({packed.size()})), places, 0);
      graph.replace_uses(node.output(), cast(found, DType::kFloat32));
      break;
    }
  }
  graph.insert_at_end();
}

}  // namespace kiln::cpu
