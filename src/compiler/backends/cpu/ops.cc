#include "compiler/backends/cpu/ops.h"

#include "compiler/ir/type_rules.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln {
namespace {

Type floats(Dims shape) { return {DType::kFloat32, std::move(shape)}; }

/// Every step's state, and then `finals` states.
Types recurrent_results(int64_t hidden, int finals, TypeRules& rules) {
  const Type& projection = rules.input(0);
  Types types(1 + finals, floats({projection.dim(1), hidden}));
  types[0] = floats({projection.dim(0), projection.dim(1), hidden});
  return types;
}

}  // namespace

Types infer(const PackMatrix& op, TypeRules& rules) {
  const Type& matrix = rules.input(0);
  const Dim columns = ceil_div(matrix.dim(1), cpu::kPanelWidth) * cpu::kPanelWidth;
  if (op.in_bfloat16) return {{DType::kBfloat16, {ceil_div(matrix.dim(0), 2) * 2 * columns}}};
  return {floats({matrix.dim(0) * columns})};
}

Types infer(const PackFilter& op, TypeRules& /*rules*/) {
  const ConvAlgorithm algorithm = cpu::conv_algorithm(op.format);
  const int64_t size = cpu::packed_filter_size(cpu::conv_filter(op.format), algorithm);
  if (algorithm == ConvAlgorithm::kDirectBfloat16) return {{DType::kBfloat16, {2 * size}}};
  return {floats({size})};
}

Types infer(const PackedMatMul& op, TypeRules& /*rules*/) { return {{op.to, op.shape}}; }
Types infer(const PackedConv& op, TypeRules& /*rules*/) { return {{op.to, op.shape}}; }
Types infer(const ConvChain& op, TypeRules& /*rules*/) { return {floats(op.shape)}; }
Types infer(const ConvConcat& op, TypeRules& /*rules*/) { return {floats(op.shape)}; }
Types infer(const Fused& op, TypeRules& /*rules*/) { return {{op.to, op.shape}}; }
Types infer(const CopyViews& op, TypeRules& rules) { return {{rules.input(0).dtype, op.shape}}; }
Types infer(const GroupNorm& /*op*/, TypeRules& rules) { return {rules.input(0)}; }
Types infer(const StridedMatMul& op, TypeRules& /*rules*/) { return {floats(op.shape)}; }

Types infer(const SamplePixels& /*op*/, TypeRules& rules) {
  return {floats({rules.input(0).dim(0), rules.input(1).dim(1), rules.input(0).dim(-1)})};
}

Types infer(const RoiAlign& op, TypeRules& rules) {
  return {floats({rules.input(1).dim(0), op.height, op.width, rules.input(0).dim(-1)})};
}

Types infer(const StridedAttention& op, TypeRules& /*rules*/) {
  const Dims& q = op.views[0].shape;
  return {floats({q[0], q[2], q[1], op.views[2].shape[3]})};
}

Types infer(const PackedLstm& op, TypeRules& rules) {
  return recurrent_results(op.hidden, 2, rules);
}
Types infer(const PackedGru& op, TypeRules& rules) {
  return recurrent_results(op.hidden, 1, rules);
}

}  // namespace kiln
