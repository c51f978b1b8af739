#include "compiler/backends/cpu/weight_only.h"

#include "common/base/convert.h"
#include "common/base/integer.h"
#include "common/op_defs/linear.h"
#include "compiler/backends/cpu/bfloat16.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/stored_weights.h"
#include "kernels/cpu/weight_only/packing.h"

namespace kiln {

Types infer(const WeightOnlyMatMul& op, TypeRules& /*rules*/) {
  return {{DType::kFloat32, op.shape}};
}

namespace cpu {
namespace {

using Element = WeightOnlyFormat::Element;

/// Blocks shorter than this would be mostly scales.
constexpr int64_t kLeastBlockRows = 8;

struct Packed {
  WeightOnlyFormat format;
  Tensor bytes;
};

Packed pack(const WeightOnlyFormat& format, const WeightOnlyMatrix& matrix) {
  Tensor bytes(DType::kUint8, {packed_weight_only_bytes(format, matrix.k, matrix.n)});
  pack_weight_only(format, matrix, static_cast<uint8_t*>(bytes.data()));
  return {format, bytes};
}

/// `values` has one element or `count`, or is empty for zeros.
template <class T>
std::vector<T> repeated(std::vector<T> values, int64_t count) {
  values.resize(count, values.empty() ? T() : values[0]);
  return values;
}

/// Moves integers up, so that their type's lowest is 0.
std::vector<uint8_t> raised(std::vector<uint8_t> bytes, DType dtype) {
  for (uint8_t& byte : bytes) byte -= integer_limits(dtype).min;
  return bytes;
}

std::optional<Packed> pack_integers(Match<Dequantize> weight, int64_t k, int64_t n) {
  const DType dtype = weight.input(0).dtype();
  const Granularity& granularity = weight.op.granularity;
  const bool is_blocked = weight.input(1).rank() == 2;
  const bool suits = is_blocked ? granularity.axis == 0 && granularity.block_size >= kLeastBlockRows
                                : match_channelwise(weight.output(), 1).has_value();
  if (!suits || !is_integer(dtype) || element_size(dtype) != 1) return std::nullopt;

  const auto [lowest, highest] = integer_limits(dtype);
  const WeightOnlyFormat format{
      static_cast<int64_t>(highest) - lowest < 16 ? Element::kNibble : Element::kByte,
      is_blocked ? std::min(granularity.block_size, k) : k};
  const int64_t count = ceil_div(k, format.block_rows) * n;
  const auto bytes_of = [](Value x) {
    return x ? to_vector<uint8_t>(*x.constant()) : std::vector<uint8_t>();
  };
  const std::vector<uint8_t> levels = raised(bytes_of(weight.input(0)), dtype);
  const std::vector<float> scales = repeated(to_vector<float>(*weight.input(1).constant()), count);
  const std::vector<uint8_t> zero_points =
      raised(repeated(bytes_of(weight.input(2)), count), dtype);
  return pack(format, {k, n, levels.data(), scales.data(), zero_points.data()});
}

std::optional<Packed> pack_stored(Value weights) {
  const int64_t k = weights.dim(0).offset();
  const int64_t n = weights.dim(1).offset();
  if (k == 0 || n == 0) return std::nullopt;
  if (const auto integers = weights.match<Dequantize>()) return pack_integers(*integers, k, n);
  const Tensor& halves = *weights.node().input(0).constant();
  return pack({halves.dtype() == DType::kFloat16 ? Element::kFloat16 : Element::kBfloat16},
              {k, n, halves.data()});
}

std::optional<Value> select_weight_only(Match<MatMul> match) {
  const Value weights = match.input(1);
  if (weights.dtype() != DType::kFloat32 || weights.rank() != 2 || !is_stored_weight(weights)) {
    return std::nullopt;
  }
  if (weights.match<Cast>() && suits_bfloat16(match.node)) return std::nullopt;
  const std::optional<Packed> packed = pack_stored(weights);
  if (!packed) return std::nullopt;
  Graph& graph = match.node.graph();
  return graph.add(WeightOnlyMatMul{packed->format, match.output().shape()},
                   {match.input(0), graph.add_shared_constant(packed->bytes), {}, {}});
}

}  // namespace

void select_weight_only_matmuls(Graph& graph) { rewrite(graph, {select_weight_only}); }

}  // namespace cpu
}  // namespace kiln
