#include <array>

#include "common/op_defs/cpu/float.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/shape.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/nn/norm.h"
#include "kernels/cpu/nn/reduce.h"
#include "kernels/cpu/nn/softmax.h"
#include "kernels/cpu/nn/transpose.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

/// The axes in [begin, end) as the middle of three.
AxisView around(const TensorView& x, int64_t begin, int64_t end) {
  return {x.size_between(0, begin), x.size_between(begin, end), x.size_between(end, x.rank())};
}

class ProgramKernel {
 public:
  explicit ProgramKernel(Fused op) : program_(std::move(op.program)) { check_program(program_); }

  void operator()(KernelCall& call) const {
    std::array<ElementwiseInput, ElementwiseProgram::kMaxInputs> inputs;
    for (int i = 0; i < program_.inputs; ++i) {
      const TensorView x = call.input(i);
      inputs.at(i) = {x.as<float>(), x.shape};
    }
    const TensorView y = call.output(0);
    elementwise(program_, std::span(inputs).first(program_.inputs), y.as<float>(), y.shape,
                call.workspace());
  }

 private:
  ElementwiseProgram program_;
};

void run(const Transpose& op, KernelCall& call) {
  const TensorView x = call.input(0);
  transpose(x.shape, op.perm, x.data, call.output(0).data, call.workspace());
}

void run(const Softmax& op, KernelCall& call) {
  const TensorView x = call.input(0);
  (op.log ? log_softmax : softmax)(around(x, op.axis, op.axis + 1), x.as<float>(),
                                   call.output(0).as<float>(), call.workspace());
}

void run(const LayerNorm& op, KernelCall& call) {
  const TensorView x = call.input(0);
  (op.center ? layer_norm : rms_norm)(
      {op.epsilon, floats_or_null(call, 1), floats_or_null(call, 2)}, x.size / x.dim(-1), x.dim(-1),
      x.as<float>(), call.output(0).as<float>(), call.workspace());
}

void run(const InstanceNorm& op, KernelCall& call) {
  KILN_ASSERT(op.channels_last);
  const TensorView x = call.input(0);
  instance_norm({op.epsilon, floats_or_null(call, 1), floats_or_null(call, 2)},
                around(x, 1, x.rank() - 1), x.as<float>(), call.output(0).as<float>(),
                call.workspace());
}

bool is_tuned_reduce(const Reduce& op) {
  return op.fn != Reduce::Fn::kProduct && !op.axes.empty() &&
         op.axes.back() - op.axes.front() + 1 == std::ssize(op.axes);
}

void run(const Reduce& op, KernelCall& call) {
  const Reduction reduction = op.fn == Reduce::Fn::kSum    ? Reduction::kSum
                              : op.fn == Reduce::Fn::kMean ? Reduction::kMean
                              : op.fn == Reduce::Fn::kMax  ? Reduction::kMax
                                                           : Reduction::kMin;
  const TensorView x = call.input(0);
  reduce(reduction, around(x, op.axes.front(), op.axes.back() + 1), x.as<float>(),
         call.output(0).as<float>(), call.workspace());
}

}  // namespace

void check_program(const ElementwiseProgram& program) {
  bool is_valid = program.inputs >= 1 && program.inputs <= ElementwiseProgram::kMaxInputs &&
                  program.steps.size() <= ElementwiseProgram::kMaxSteps;
  size_t operands = program.inputs + program.constants.size();
  for (const ElementwiseProgram::Step& step : program.steps) {
    is_valid &= static_cast<size_t>(step.a) < operands;
    is_valid &= step.is_unary() ? has_number(kEnumerators<UnaryFn>, step.fn) &&
                                      is_fusable(static_cast<UnaryFn>(step.fn))
                                : is_fusable(static_cast<BinaryFn>(step.fn)) &&
                                      static_cast<size_t>(step.b) < operands;
    ++operands;
  }
  if (!is_valid) fail("an elementwise program is malformed");
}

KernelList vector_kernels() {
  return {
      prepared_kernel<Fused, ProgramKernel>(kReadsFloats),
      kernel<Transpose, run>(kReadsFloats),
      kernel<Softmax, run>(kReadsFloats),
      kernel<LayerNorm, run>(kReadsFloats),
      kernel<InstanceNorm, run>(kReadsFloats),
      kernel<Reduce, run>(reads<DType::kFloat32, Reduce, is_tuned_reduce>),
  };
}

}  // namespace kiln::cpu
