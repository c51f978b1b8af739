#include "compiler/backends/gpu/packed_weights.h"

#include <algorithm>

#include "common/base/convert.h"
#include "compiler/passes/stored_weights.h"

namespace kiln::gpu {

std::optional<BlockOperands> pack_nibbles(Value weights) {
  const auto stored = weights.match<Dequantize>();
  if (!stored || !is_stored_weight(weights) || weights.rank() != 2) return std::nullopt;
  const DType dtype = stored->input(0).dtype();
  const Granularity& granularity = stored->op.granularity;
  const bool is_blocked = stored->input(1).rank() == 2;
  const int64_t depth = weights.dim(0).offset(), columns = weights.dim(1).offset();
  if ((dtype != DType::kInt4 && dtype != DType::kUint4) || depth * columns == 0 ||
      (is_blocked ? granularity.axis != 0 : !match_channelwise(weights, 1))) {
    return std::nullopt;
  }

  const BlockFormat format{4, is_blocked ? std::min(granularity.block_size, depth) : depth, depth};
  const auto values_of = [](Value x) {
    return x ? to_vector<int8_t>(*x.constant()) : std::vector<int8_t>(1);
  };
  const int64_t lowest = integer_limits(dtype).min;
  const std::vector<int8_t> integers = values_of(stored->input(0)),
                            zeros = values_of(stored->input(2));
  const std::vector<float> factors = to_vector<float>(*stored->input(1).constant());

  Tensor levels(DType::kUint8, {columns, format.row_bytes()});
  Tensor scales(DType::kFloat32, {columns, format.blocks()});
  Tensor zero_points(DType::kUint8, scales.shape());
  std::ranges::fill(levels.elements<uint8_t>(), 0);
  for (int64_t n = 0; n < columns; ++n) {
    uint8_t* row = &levels.elements<uint8_t>()[n * format.row_bytes()];
    for (int64_t k = 0; k < depth; ++k)
      row[k / 2] |= (integers[k * columns + n] - lowest) << k % 2 * 4;
    for (int64_t block = 0; block < format.blocks(); ++block) {
      const size_t from = block * columns + n, to = n * format.blocks() + block;
      scales.elements<float>()[to] = factors[from % factors.size()];
      zero_points.elements<uint8_t>()[to] = zeros[from % zeros.size()] - lowest;
    }
  }
  Graph& graph = weights.graph();
  return BlockOperands{format, graph.add_shared_constant(std::move(levels)),
                       graph.add_shared_constant(std::move(scales)),
                       graph.add_shared_constant(std::move(zero_points))};
}

}  // namespace kiln::gpu
