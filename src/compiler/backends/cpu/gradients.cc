#include "compiler/backends/cpu/gradients.h"

#include "common/op_defs/threshold_backward.h"
#include "common/op_defs/window_gradients.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/type_rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"

namespace kiln {

Types infer(const ThresholdBackward& /*op*/, TypeRules& rules) { return {rules.input(0)}; }

namespace cpu {
namespace {

std::optional<Value> fuse_threshold(Match<Select> match) {
  const auto above = match_binary(match.input(0), BinaryFn::kLess);
  const auto at_most = match_binary(match.input(0), BinaryFn::kLessEqual);
  if ((!above && !at_most) || scalar_value(match.input(2)) != 0.0) return std::nullopt;
  const Value x = above ? above->b : at_most->a;
  const std::optional<double> threshold = scalar_value(above ? above->a : at_most->b);
  if (!threshold || x.dtype() != DType::kFloat32 || x.type() != match.output().type()) {
    return std::nullopt;
  }
  const ThresholdBackward op{static_cast<float>(*threshold), above.has_value()};
  return x.graph().add(op, {expand(match.input(1), x.shape()), x});
}

}  // namespace

bool has_tuned_gradient(const Node& node) {
  return (node.op().as<ConvFilterGrad>() || node.op().as<PoolGrad>()) &&
         node.output().dtype() == DType::kFloat32 && node.output().rank() <= 4;
}

void fuse_threshold_backward(Graph& graph) { rewrite(graph, {fuse_threshold}); }

}  // namespace cpu
}  // namespace kiln
