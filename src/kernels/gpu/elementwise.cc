#include "common/op_defs/elementwise.h"

#include "common/op_defs/sizes.h"
#include "kernels/gpu/program.h"

// Float arithmetic is printed from programs. The rest (integers, comparisons, casts and choices) is
// bound by memory, so one kernel for all functions and types loses nothing: every thread takes the
// same branch.

namespace kiln::gpu {
namespace {

/// The codes of `kApply`'s functions: a `BinaryFn`, a `UnaryFn` past `kUnary`, or `kConvert`.
constexpr int kUnary = 100;
constexpr int kConvert = -1;

int code_of(UnaryFn fn) { return kUnary + static_cast<int>(fn); }

std::string function_codes() {
  using enum BinaryFn;
  return define("ADD", kAdd) + define("SUB", kSub) + define("MUL", kMul) + define("DIV", kDiv) +
         define("POW", kPow) + define("MAX", kMax) + define("MIN", kMin) +
         define("LEAKY_RELU", kLeakyRelu) + define("MOD", kMod) + define("REM", kRem) +
         define("AND", kAnd) + define("OR", kOr) + define("XOR", kXor) +
         define("SHIFT_LEFT", kShiftLeft) + define("SHIFT_RIGHT", kShiftRight) +
         define("EQUAL", kEqual) + define("LESS", kLess) + define("LESS_EQUAL", kLessEqual) +
         define("NEG", code_of(UnaryFn::kNeg)) + define("ABS", code_of(UnaryFn::kAbs)) +
         define("SIGN", code_of(UnaryFn::kSign)) + define("NOT", code_of(UnaryFn::kNot)) +
         define("IS_NAN", code_of(UnaryFn::kIsNan));
}

constexpr std::string_view kApply = R"(
FUNCTION i64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 result = 1;
  u64 square = (u64)base;
  for (u64 bits = (u64)exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return (i64)result;
}

// Unsigned arithmetic wraps around.
FUNCTION i64 apply_integer(int fn, int type, i64 a, i64 b) {
  const u64 x = (u64)a;
  const u64 y = (u64)b;
  switch (fn) {
    case ADD: return (i64)(x + y);
    case SUB: return (i64)(x - y);
    case MUL: return (i64)(x * y);
    case DIV: return b == 0 ? 0 : b == -1 ? (i64)(0 - x) : a / b;
    case POW: return integer_power(a, b);
    case MAX: return a > b ? a : b;
    case MIN: return a < b ? a : b;
    case LEAKY_RELU: return a < 0 ? (i64)(x * y) : a;
    case MOD:
    case REM: {
      const i64 rest = b == 0 || b == -1 ? 0 : a % b;
      return fn == MOD && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case SHIFT_LEFT: return y < 64 ? (i64)(x << y) : 0;
    case SHIFT_RIGHT: return a >> (y < 64 ? y : 63);
    case EQUAL: return a == b;
    case LESS: return a < b;
    case LESS_EQUAL: return a <= b;
    case NEG: return (i64)(0 - x);
    case ABS: return a < 0 ? (i64)(0 - x) : a;
    case SIGN: return (a > 0) - (a < 0);
    case NOT: return type == BOOL ? 1 - a : ~a;
  }
  return a;
}

FUNCTION float apply_float(int fn, float a, float b) {
  switch (fn) {
    case MOD:
    case REM: {
      const float rest = fmod(a, b);
      return fn == MOD && rest != 0.0f && (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
    }
    case EQUAL: return a == b;
    case LESS: return a < b;
    case LESS_EQUAL: return a <= b;
    case IS_NAN: return a != a;
  }
  return a;
}

KERNEL(apply)(BUFFER(a), BUFFER(b), BUFFER(y), int fn, int from, int to, int count, Axes shape,
              Axes a_strides, Axes b_strides) {
  INPUT(char, a); INPUT(char, b); OUTPUT(char, y);
  if (ELEMENT >= count) return;
  const Axes at = position_of(ELEMENT, shape);
  const int i = offset_of(at, a_strides);
  const int j = offset_of(at, b_strides);
  if (is_float(from)) {
    store_float(y, ELEMENT, to, apply_float(fn, load_float(a, i, from), load_float(b, j, from)));
  } else {
    store_integer(y, ELEMENT, to,
                  apply_integer(fn, from, load_integer(a, i, from), load_integer(b, j, from)));
  }
}
)";

Plan apply_plan(int fn) {
  return {{Source("apply", {any_type_access(), function_codes(), kApply})},
          [fn](KernelCall& call, Queue& queue) {
            const TensorView a = call.input(0);
            const TensorView b = call.input(call.input_count() - 1);
            const TensorView y = call.output(0);
            const Walk walk(y.shape, {broadcast_strides(a.shape, y.rank()),
                                      broadcast_strides(b.shape, y.rank())});
            queue.launch(queue.groups_for(y.size), {a, b, y, fn, a.dtype, y.dtype, y.size,
                                                    walk.shape, walk.strides[0], walk.strides[1]});
          }};
}

Plan plan(const GpuElementwise& op, DType dtype) { return program_plan(op.program, dtype); }

Plan plan(const Unary& op, DType dtype) {
  if (!is_float(dtype) || op.fn == UnaryFn::kIsNan) return apply_plan(code_of(op.fn));
  return program_plan({.inputs = 1, .steps = {{static_cast<uint8_t>(op.fn), 0}}}, dtype);
}

Plan plan(const Binary& op, DType dtype) {
  if (!is_float(dtype) || !is_fusable(op.fn)) return apply_plan(static_cast<int>(op.fn));
  return program_plan({.inputs = 2, .steps = {{static_cast<uint8_t>(op.fn), 0, 1}}}, dtype);
}

Plan plan(const Cast& /*op*/, DType /*dtype*/) { return apply_plan(kConvert); }

constexpr std::string_view kChoose = R"(
KERNEL(choose)(BUFFER(condition), BUFFER(a), BUFFER(b), BUFFER(y), int bytes, int count, Axes shape,
               Axes condition_strides, Axes a_strides, Axes b_strides) {
  INPUT(char, condition); INPUT(char, a); INPUT(char, b); OUTPUT(char, y);
  if (ELEMENT >= count) return;
  const Axes at = position_of(ELEMENT, shape);
  const bool holds = condition[offset_of(at, condition_strides)] != 0;
  const int i = holds ? offset_of(at, a_strides) : offset_of(at, b_strides);
  store_bits(y, ELEMENT, bytes, load_bits(holds ? a : b, i, bytes));
}
)";

Plan plan(const Select& /*op*/, DType /*dtype*/) {
  return {{Source("choose", {bit_access(), kChoose})}, [](KernelCall& call, Queue& queue) {
            const TensorView y = call.output(0);
            const auto strides = [&](int i) {
              return broadcast_strides(call.input(i).shape, y.rank());
            };
            const Walk walk(y.shape, {strides(0), strides(1), strides(2)});
            queue.launch(queue.groups_for(y.size),
                         {call.input(0), call.input(1), call.input(2), y, element_size(y.dtype),
                          y.size, walk.shape, walk.strides[0], walk.strides[1], walk.strides[2]});
          }};
}

/// An argument that is not narrowed to 32 bits.
KILN_GPU_STRUCT(Wide, i64 value;);

constexpr std::string_view kCount = R"(
KERNEL(count)(BUFFER(y), int type, int count, Wide first) {
  OUTPUT(char, y);
  if (ELEMENT >= count) return;
  store_integer(y, ELEMENT, type, first.value + ELEMENT);
}
)";

Source count_source() { return {"count", {any_type_access(), Wide::kSource, kCount}}; }

Plan plan(const Iota& /*op*/, DType /*dtype*/) {
  return {{count_source()}, [](KernelCall& call, Queue& queue) {
            const TensorView y = call.output(0);
            queue.launch(queue.groups_for(y.size), {y, y.dtype, y.size, Wide{}});
          }};
}

/// The few sizes travel as arguments, since a copy from the host would wait for the queue.
Plan plan(const Sizes& op, DType /*dtype*/) {
  return {{count_source()}, [op](KernelCall& call, Queue& queue) {
            const TensorView y = call.output(0);
            for (int64_t i = 0; i < y.size; ++i) {
              queue.launch(1, {element_of(y, i), y.dtype, 1, Wide{call.size(op.values.at(i))}});
            }
          }};
}

}  // namespace

PlanList elementwise_plans() {
  return {plan_entry<GpuElementwise, plan>(), plan_entry<Unary, plan>(),
          plan_entry<Binary, plan>(),         plan_entry<Cast, plan>(),
          plan_entry<Select, plan>(),         plan_entry<Iota, plan>(),
          plan_entry<Sizes, plan>()};
}

}  // namespace kiln::gpu
