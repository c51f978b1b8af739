#include "kernels/gpu/program.h"

#include <algorithm>

namespace kiln::gpu {
namespace {

/// An expression of `a`, or nothing if no program has the function.
std::string_view expression(UnaryFn fn) {
  using enum UnaryFn;
  switch (fn) {
    case kNeg: return "-a";
    case kAbs: return "fabs(a)";
    case kSign: return "a > 0.0f ? 1.0f : a < 0.0f ? -1.0f : a";
    case kFloor: return "floor(a)";
    case kCeil: return "ceil(a)";
    case kRound: return "rint(a)";
    case kSqrt: return "sqrt(a)";
    case kExp: return "exp(a)";
    case kExpm1: return "expm1(a)";
    case kLog: return "log(a)";
    case kSin: return "sin(a)";
    case kCos: return "cos(a)";
    case kTan: return "tan(a)";
    case kAsin: return "asin(a)";
    case kAcos: return "acos(a)";
    case kAtan: return "atan(a)";
    case kSinh: return "sinh(a)";
    case kCosh: return "cosh(a)";
    case kTanh: return "tanh(a)";
    case kAsinh: return "asinh(a)";
    case kAcosh: return "acosh(a)";
    case kAtanh: return "atanh(a)";
    case kErf: return "erf(a)";
    case kSigmoid: return "1.0f / (1.0f + exp(-a))";
    case kSoftplus: return "fmax(a, 0.0f) + log1p(exp(-fabs(a)))";
    case kSilu: return "a / (1.0f + exp(-a))";
    case kHardSwish: return "a * fmin(fmax(a / 6.0f + 0.5f, 0.0f), 1.0f)";
    case kGelu: return "0.5f * a * erfc(-0.70710678f * a)";
    case kGeluTanh: return "a / (1.0f + exp(-1.59576912f * (a + 0.044715f * a * a * a)))";
    case kNot:
    case kIsNan: break;
  }
  return {};
}

/// The same, of `a` and `b`.
std::string_view expression(BinaryFn fn) {
  using enum BinaryFn;
  switch (fn) {
    case kAdd: return "a + b";
    case kSub: return "a - b";
    case kMul: return "a * b";
    case kDiv: return "a / b";
    case kPow: return "b == 2.0f ? a * a : pow(a, b)";
    case kMax: return "MAXIMUM(a, b)";
    case kMin: return "MINIMUM(a, b)";
    case kLeakyRelu: return "a < 0.0f ? a * b : a";
    default: return {};
  }
}

void require_well_formed(bool holds) {
  if (!holds) fail("an elementwise program is malformed");
}

}  // namespace

Constants constants_of(const ElementwiseProgram& program) {
  Constants constants = {};
  require_well_formed(program.constants.size() <= std::size(constants.at));
  std::ranges::copy(program.constants, constants.at);
  return constants;
}

std::string print_program(const ElementwiseProgram& program) {
  require_well_formed(program.inputs >= 1 && program.inputs <= ElementwiseProgram::kMaxInputs &&
                      program.steps.size() <= ElementwiseProgram::kMaxSteps);
  std::vector<std::string> operands;
  std::string text = fmt::format("{}FUNCTION float program(", Constants::kSource);
  for (int i = 0; i < program.inputs; ++i) {
    text += fmt::format("float {}, ", operands.emplace_back(fmt::format("x{}", i)));
  }
  for (size_t i = 0; i < program.constants.size(); ++i) {
    operands.push_back(fmt::format("constants.at[{}]", i));
  }
  const auto operand = [&](int index) {
    require_well_formed(static_cast<size_t>(index) < operands.size());
    return operands[index];
  };

  text += "Constants constants) {\n  float a, b;\n";
  std::string result = "x0";
  for (const ElementwiseProgram::Step& step : program.steps) {
    const std::string_view value = step.is_unary() ? expression(static_cast<UnaryFn>(step.fn))
                                                   : expression(static_cast<BinaryFn>(step.fn));
    require_well_formed(!value.empty());
    text += fmt::format("  a = {};", operand(step.a));
    if (!step.is_unary()) text += fmt::format(" b = {};", operand(step.b));
    result = operands.emplace_back(fmt::format("t{}", &step - program.steps.data()));
    text += fmt::format(" const float {} = {};\n", result, value);
  }
  return text + fmt::format("  return {};\n}}\n", result);
}

std::string print_epilogue(const EpilogueAttrs& epilogue) {
  require_well_formed(epilogue.post.inputs == 1);
  return print_program(epilogue.post) + R"(
#define EPILOGUE BUFFER(bias), BUFFER(residual), BUFFER(y), float low, float high, Constants constants
#define FINISH(i, column, sum) \
  finish(i, column, sum, bias_memory, bias_offset, residual_memory, residual_offset, y_memory, \
         y_offset, low, high, constants)

FUNCTION void finish(int i, int column, float sum, EPILOGUE) {
  INPUT(stored, bias); INPUT(stored, residual); OUTPUT(stored, y);
  if (bias_memory) sum += load(bias, column);
  if (residual_memory) sum += load(residual, i);
  sum = sum < low ? low : sum;
  store(y, i, program(sum > high ? high : sum, constants));
}
)";
}

void launch_with_epilogue(const EpilogueAttrs& epilogue, const KernelCall& call, Queue& queue,
                          int64_t groups, std::vector<Argument> arguments, int kernel) {
  arguments.insert(arguments.end(),
                   {optional_input(call, 2), optional_input(call, 3), call.output(0), epilogue.low,
                    epilogue.high, constants_of(epilogue.post)});
  queue.launch(kernel, groups, arguments);
}

Plan program_plan(const ElementwiseProgram& program, DType dtype) {
  const std::string function = print_program(program);
  std::string parameters;
  std::string pointers;
  std::string loads;
  for (int i = 0; i < program.inputs; ++i) {
    parameters += fmt::format(", BUFFER(x{0}), Axes strides{0}", i);
    pointers += fmt::format(" INPUT(stored, x{});", i);
    loads += fmt::format("load(x{0}, offset_of(at, strides{0})), ", i);
  }
  const std::string kernel = fmt::format(R"(
KERNEL(elementwise)(BUFFER(y), int count, Axes shape, Constants constants{}) {{
  OUTPUT(stored, y);{}
  if (ELEMENT >= count) return;
  const Axes at = position_of(ELEMENT, shape);
  store(y, ELEMENT, program({}constants));
}}
)",
                                         parameters, pointers, loads);

  return {
      {Source("elementwise", {storage(dtype), function, kernel})},
      [inputs = program.inputs, constants = constants_of(program)](KernelCall& call, Queue& queue) {
        const TensorView y = call.output(0);
        std::array<Extents, Walk::kMaxTensors> strides;
        for (int i = 0; i < inputs; ++i) {
          strides[i] = broadcast_strides(call.input(i).shape, y.rank());
        }
        const Walk walk(y.shape, std::span(strides).first(inputs));
        std::vector<Argument> arguments = {y, y.size, walk.shape, constants};
        for (int i = 0; i < inputs; ++i) {
          arguments.insert(arguments.end(), {call.input(i), walk.strides[i]});
        }
        queue.launch(0, queue.groups_for(y.size), arguments);
      }};
}

}  // namespace kiln::gpu
