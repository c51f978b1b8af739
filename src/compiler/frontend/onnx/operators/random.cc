#include "compiler/ops/random.h"

#include <bit>

#include "compiler/frontend/onnx/node_context.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

using Distribution = Random::Distribution;

Seed read_seed(const NodeContext& node) {
  const std::optional<float> seed = node.find<float>("seed");
  return seed ? Seed(std::bit_cast<uint32_t>(*seed)) : node.default_seed();
}

Value draw(const NodeContext& node, Distribution distribution, const Dims& shape, DType fallback) {
  const DType dtype = node.find<DType>("dtype").value_or(fallback);
  const Value x = random(node.graph(), distribution, shape, dtype, read_seed(node));
  if (distribution == Distribution::kNormal) {
    return cast(x * node.get_float("scale", 1) + node.get_float("mean", 0), dtype);
  }
  const double low = node.get_float("low", 0);
  return cast(x * (node.get_float("high", 1) - low) + low, dtype);
}

template <Distribution kDistribution>
Values draw_shaped(const NodeContext& node) {
  const Ints shape = node.get<Ints>("shape");
  checked_element_count(shape);
  return {draw(node, kDistribution, to_dims(shape), DType::kFloat32)};
}

template <Distribution kDistribution>
Values draw_like(const NodeContext& node) {
  const Value x = node.input(0);
  return {draw(node, kDistribution, x.shape(), x.dtype())};
}

Values draw_bernoulli(const NodeContext& node) {
  const Value p = node.input(0);
  return {cast(bernoulli(p, p.shape(), read_seed(node)),
               node.find<DType>("dtype").value_or(p.dtype()))};
}

Values draw_multinomial(const NodeContext& node) {
  const DType dtype = node.find<DType>("dtype").value_or(DType::kInt32);
  if (dtype != DType::kInt32 && dtype != DType::kInt64) {
    fail("dtype must be int32 or int64, but is {}", dtype_name(dtype));
  }
  return {cast(multinomial(node.input(0), node.get_int("sample_size", 1), read_seed(node)), dtype)};
}

/// The share of elements to drop, which is zero outside training.
Value read_drop_ratio(const NodeContext& node) {
  Graph& graph = node.graph();
  const auto number = [&](double value) { return scalar(graph, value, DType::kFloat32); };
  if (node.opset() < 12) {
    const bool is_training = node.opset() < 7 && !node.get_flag("is_test");
    return number(is_training ? node.get_float("ratio", 0.5F) : 0);
  }
  const Value training = node.optional_input(2);
  if (!training || scalar_value(training) == 0) return number(0);
  const Value ratio = node.optional_input(1);
  return select(reshape(training, {}),
                ratio ? cast(reshape(ratio, {}), DType::kFloat32) : number(0.5), number(0));
}

Values dropout(const NodeContext& node) {
  const Value x = node.input(0);
  const DType mask_type = node.opset() < 10 ? x.dtype() : DType::kBool;
  const Value ratio = read_drop_ratio(node);
  const std::optional<double> known_ratio = scalar_value(ratio);
  if (known_ratio == 0) {
    return {x, node.has_output(1) ? filled(node.graph(), x.shape(), 1, mask_type) : Value()};
  }
  if (known_ratio && !(*known_ratio > 0 && *known_ratio < 1)) {
    fail("the ratio must be at least 0 and below 1, but is {}", *known_ratio);
  }
  const Value kept_share = 1 - ratio;
  const Seed seed = node.find<int64_t>("seed");
  const Value mask = bernoulli(kept_share, x.shape(), seed ? seed : node.default_seed());
  const Value wide = widened(x);
  const Value y = select(mask, wide / cast(kept_share, wide.dtype()), scalar_like(wide, 0));
  return {cast(y, x.dtype()), cast(mask, mask_type)};
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", 15, draw_bernoulli},
      {"Dropout", 1, dropout},
      {"Multinomial", 7, draw_multinomial},
      {"RandomNormal", 1, draw_shaped<Distribution::kNormal>},
      {"RandomNormalLike", 1, draw_like<Distribution::kNormal>},
      {"RandomUniform", 1, draw_shaped<Distribution::kUniform>},
      {"RandomUniformLike", 1, draw_like<Distribution::kUniform>},
  };
}

}  // namespace kiln::frontend::onnx
