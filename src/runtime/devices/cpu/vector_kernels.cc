#include <array>

#include "common/op_defs/cpu/float.h"
#include "common/op_defs/elementwise.h"
#include "common/op_defs/math.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/reduce.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/nn/integer_arithmetic.h"
#include "kernels/cpu/nn/native_types.h"
#include "kernels/cpu/nn/norm.h"
#include "kernels/cpu/nn/reduce.h"
#include "kernels/cpu/nn/running_sum.h"
#include "kernels/cpu/nn/softmax.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

class ProgramKernel {
 public:
  explicit ProgramKernel(Fused op) : program_(std::move(op.program)) { check_program(program_); }

  void operator()(KernelCall& call) const {
    std::array<ElementwiseInput, ElementwiseProgram::kMaxInputs> inputs;
    for (int i = 0; i < program_.inputs; ++i) {
      const TensorView x = call.input(i);
      inputs.at(i) = {x.data, x.shape, x.dtype};
    }
    const TensorView y = call.output(0);
    elementwise(program_, std::span(inputs).first(program_.inputs), y.data, y.shape,
                call.workspace(), y.dtype != DType::kFloat32);
  }

 private:
  ElementwiseProgram program_;
};

void run(const Binary& op, KernelCall& call) {
  integer_binary(op.fn, call.input(0), call.input(1), call.output(0), call.workspace());
}

bool is_integer_arithmetic(const KernelQuery& query) {
  return is_common_integer(query.input(0)) &&
         has_integer_loop(from_attributes<Binary>(query.attributes).fn);
}

void run(const Select& /*op*/, KernelCall& call) {
  select(call.input(0), call.input(1), call.input(2), call.output(0), call.workspace());
}

bool selects_integers(const KernelQuery& query) { return is_common_integer(query.input(1)); }

void run(const Cumulative& op, KernelCall& call) {
  const TensorView x = call.input(0);
  running_sum(around(x, op.axis, op.axis + 1), op.exclusive, op.reverse, x.as<float>(),
              call.output(0).as<float>(), call.workspace());
}

bool is_sum(const Cumulative& op) { return !op.product; }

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

void run(const GroupNorm& op, KernelCall& call) {
  const TensorView x = call.input(0);
  if (op.group_size < 1 || x.dim(-1) % op.group_size != 0) fail("a group norm is malformed");
  group_norm({op.epsilon, floats_or_null(call, 1), floats_or_null(call, 2)},
             around(x, 1, x.rank() - 1), op.group_size, x.as<float>(), call.output(0).as<float>(),
             call.workspace());
}

void run(const InstanceNorm& op, KernelCall& call) {
  KILN_ASSERT(op.channels_last);
  run(GroupNorm{op.epsilon}, call);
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
    const auto fn = static_cast<BinaryFn>(step.fn);
    is_valid &= step.is_unary() ? has_number(kEnumerators<UnaryFn>, step.fn)
                                : (is_fusable(fn) || handles_masks(fn)) &&
                                      static_cast<size_t>(step.b) < operands;
    ++operands;
  }
  if (!is_valid) fail("an elementwise program is malformed");
}

struct VectorKernels {
  static constexpr std::array kEntries = {
      prepared_kernel<Fused, ProgramKernel>(),
      kernel<Binary, run>(is_integer_arithmetic),
      kernel<Select, run>(selects_integers),
      kernel<Cumulative, run>(reads<DType::kFloat32, Cumulative, is_sum>),
      kernel<GroupNorm, run>(kReadsFloats),
      kernel<Softmax, run>(kReadsFloats),
      kernel<LayerNorm, run>(kReadsFloats),
      kernel<InstanceNorm, run>(kReadsFloats),
      kernel<Reduce, run>(reads<DType::kFloat32, Reduce, is_tuned_reduce>),
  };
};

KernelList vector_kernels() { return list_of<VectorKernels>(); }

}  // namespace kiln::cpu
