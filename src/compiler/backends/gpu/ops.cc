#include "compiler/backends/gpu/ops.h"

#include "compiler/ir/type_rules.h"

namespace kiln {
namespace {

Types result(Dims shape, TypeRules& rules) { return {{rules.input(0).dtype, std::move(shape)}}; }

}  // namespace

Types infer(const GpuElementwise& op, TypeRules& rules) { return result(op.shape, rules); }
Types infer(const GpuMatMul& op, TypeRules& rules) { return result(op.shape, rules); }
Types infer(const GpuBlockMatMul& op, TypeRules& rules) { return result(op.shape, rules); }
Types infer(const GpuConv& op, TypeRules& rules) { return result(op.shape, rules); }

Types infer(const GpuResample& op, TypeRules& rules) {
  Dims shape = rules.input(0).shape;
  shape.at(op.resample.axis) = op.resample.size;
  return result(shape, rules);
}

Types infer(const GpuAttention& op, TypeRules& rules) {
  const Dims& q = op.views[0].shape;
  return result({q[0], q[2], q[1], op.views[2].shape[3]}, rules);
}

}  // namespace kiln
