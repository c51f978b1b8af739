#include "compiler/quantize/weight_only.h"

#include <algorithm>
#include <cmath>

#include "common/base/convert.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/quantize/plan.h"

namespace kiln {
namespace {

constexpr float kLargestFloat16 = 65504;
/// A row that spans less than this is taken for constant.
constexpr double kLeastSpan = 1e-10;

/// The integers, the scales and the offsets, by Glow's formula.
Values rowwise_constants(Value table, DType dtype) {
  const Tensor& source = *table.constant();
  const int64_t rows = source.shape()[0];
  const int64_t width = source.shape()[1];
  const auto steps = static_cast<float>(integer_limits(dtype).max);
  Tensor integers(dtype, source.shape());
  Tensor scales(DType::kFloat32, {rows, 1});
  Tensor offsets(DType::kFloat32, {rows, 1});
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<const float> values = source.elements<float>().subspan(row * width, width);
    const auto [min, max] = std::ranges::minmax(values);
    const double span = double{max} - min;
    const float scale = span < kLeastSpan ? 1 : static_cast<float>(span / steps);
    scales.elements<float>()[row] = scale;
    offsets.elements<float>()[row] = min;
    uint8_t* target = &integers.elements<uint8_t>()[row * width];
    for (const float value : values) {
      *target++ = static_cast<uint8_t>(std::min(std::round((value - min) / scale), steps));
    }
  }
  Graph& graph = table.graph();
  return {graph.add_constant(integers), graph.add_constant(scales), graph.add_constant(offsets)};
}

/// A matrix with one or two columns would only grow by its scales and offsets.
constexpr int64_t kLeastWidth = 3;

bool reads_table(Value::Use use, const QuantizeOptions& options) {
  const auto* lookup = use.user->op().as<Gather>();
  const Value table = use.user->input(0);
  return lookup && use.input == 0 && lookup->axis == 0 && table.rank() == 2 &&
         table.dtype() == DType::kFloat32 && table.dim(0) != 0 &&
         table.dim(1).constant().value_or(0) >= kLeastWidth && !is_exempt(*use.user, options);
}

void quantize_table(Node& node, const QuantizeOptions& options) {
  const Value table = node.output();
  std::vector<Value::Use> uses = table.uses();
  std::erase_if(uses, [&](Value::Use use) { return !reads_table(use, options); });
  if (uses.empty()) return;
  if (!table.constant()) {
    fail(
        "the table of {} is replaceable, so it cannot be quantized; leave it alone with "
        "float_layers",
        uses[0].user->origin().text());
  }
  // Such a matrix is a mask, not an embedding.
  if (!is_finite(*table.constant())) return;

  Graph& graph = node.graph();
  graph.insert_before(node);
  const Values parts = options.tables ? rowwise_constants(table, *options.tables)
                                      : Values{half_constant(table, *options.weights)};
  for (const Value::Use use : uses) {
    graph.insert_before(*use.user);
    const auto rows_of = [&](Value part) { return gather(part, use.user->input(1), 0); };
    const Value rows = cast(rows_of(parts[0]), DType::kFloat32);
    graph.replace_uses(use.user->output(),
                       options.tables ? rows * rows_of(parts[1]) + rows_of(parts[2]) : rows);
  }
}

}  // namespace

Value half_constant(Value weights, DType dtype) {
  const Tensor& tensor = *weights.constant();
  for (const float value : tensor.elements<float>()) {
    if (dtype == DType::kFloat16 && std::abs(value) > kLargestFloat16) {
      fail("float16 cannot hold the weight {}; use bfloat16, or name the layer in float_layers",
           value);
    }
  }
  return weights.graph().add_constant(converted(tensor, dtype));
}

void quantize_tables(Graph& graph, const QuantizeOptions& options) {
  if (!options.tables && !(options.weights && is_float(*options.weights))) return;
  for (Node& node : graph) {
    for (const auto& region : node.regions()) quantize_tables(*region, options);
    if (node.output_count() == 1 && node.output().is_invariant()) quantize_table(node, options);
  }
  graph.insert_at_end();
}

}  // namespace kiln
