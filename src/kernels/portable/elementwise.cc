#include "common/op_defs/elementwise.h"

#include <cstring>
#include <numbers>

#include "kernels/portable/numeric.h"
#include "kernels/portable/scalar.h"
#include "kernels/portable/strided.h"

namespace kiln::portable {
namespace {

using Loop = LoopNest::Loop;
using Offsets = LoopNest::Offsets;

double sigmoid(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

double gelu_tanh(double x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(2 * kScale * (x + 0.044715 * x * x * x));
}

/// Floats of every width are computed in double, so that the result is rounded only once.
double apply_real(UnaryFn fn, double x) {
  using enum UnaryFn;
  switch (fn) {
    case kNeg: return -x;
    case kAbs: return std::abs(x);
    case kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case kIsNan: return x != x ? 1 : 0;
    case kFloor: return std::floor(x);
    case kCeil: return std::ceil(x);
    case kRound: return std::nearbyint(x);
    case kSqrt: return std::sqrt(x);
    case kExp: return std::exp(x);
    case kExpm1: return std::expm1(x);
    case kLog: return std::log(x);
    case kSin: return std::sin(x);
    case kCos: return std::cos(x);
    case kTan: return std::tan(x);
    case kAsin: return std::asin(x);
    case kAcos: return std::acos(x);
    case kAtan: return std::atan(x);
    case kSinh: return std::sinh(x);
    case kCosh: return std::cosh(x);
    case kTanh: return std::tanh(x);
    case kAsinh: return std::asinh(x);
    case kAcosh: return std::acosh(x);
    case kAtanh: return std::atanh(x);
    case kErf: return std::erf(x);
    case kSigmoid: return sigmoid(x);
    case kSoftplus: return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
    case kSilu: return x * sigmoid(x);
    case kHardSwish: return x * (x < -3 ? 0 : x > 3 ? 1 : x / 6 + 0.5);
    case kGelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case kGeluTanh: return gelu_tanh(x);
    case kNot: break;
  }
  fail("unary function {} is not defined for floats", static_cast<int>(fn));
}

template <class T>
T apply_integer(UnaryFn fn, T x) {
  using enum UnaryFn;
  switch (fn) {
    case kNeg: return -static_cast<uint64_t>(x);
    case kAbs: return is_negative(x) ? -static_cast<uint64_t>(x) : x;
    case kSign: return is_negative(x) ? -1 : x != 0 ? 1 : 0;
    case kNot: return ~x;
    default: fail("unary function {} is not defined for integers", static_cast<int>(fn));
  }
}

void unary(const Unary& op, KernelCall& call) {
  const TensorView x = call.input(0);
  if (x.dtype == DType::kBool && op.fn == UnaryFn::kNot) {
    auto* out = call.output(0).as<uint8_t>();
    for (int64_t i = 0; i < x.size; ++i) out[i] = x.as<uint8_t>()[i] == 0 ? 1 : 0;
    return;
  }
  with_arithmetic_type(x.dtype, [&]<class T> {
    PieceReader<T> reader(x);
    write_pieces<T>(call.output(0), 0, x.size, [&](T* out, int64_t done, int64_t count) {
      const T* in = reader.read(done, count);
      for (int64_t i = 0; i < count; ++i) {
        if constexpr (std::is_floating_point_v<T>) {
          out[i] = static_cast<T>(apply_real(op.fn, in[i]));
        } else {
          out[i] = apply_integer(op.fn, in[i]);
        }
      }
    });
  });
}

/// Computes the leading whole blocks of a row, and returns their length. A block is read before it
/// is written, so compilers vectorize it although `out` may be an operand.
template <BinaryFn fn, int kStepA, int kStepB>
int64_t binary_blocks(int64_t count, float* out, const float* a, const float* b) {
  constexpr int64_t kBlock = 4;
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    float block[kBlock];
    for (int64_t i = 0; i < kBlock; ++i) {
      block[i] = apply<fn>(a[(done + i) * kStepA], b[(done + i) * kStepB]);
    }
    std::memcpy(out + done, block, sizeof(block));
  }
  return done;
}

template <BinaryFn fn, class T>
void binary_row(const Loop& row, T* out, const T* a, const T* b) {
  const int64_t count = row.count;
  const int64_t step_a = row.strides[1];
  const int64_t step_b = row.strides[2];
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float> &&
                is_one_of(fn, {BinaryFn::kAdd, BinaryFn::kSub, BinaryFn::kMul, BinaryFn::kDiv})) {
    i = step_a == 0   ? binary_blocks<fn, 0, 1>(count, out, a, b)
        : step_b == 0 ? binary_blocks<fn, 1, 0>(count, out, a, b)
                      : binary_blocks<fn, 1, 1>(count, out, a, b);
  }
  for (; i < count; ++i) out[i] = apply<fn>(a[i * step_a], b[i * step_b]);
}

template <class T>
auto binary_row_for(BinaryFn fn) -> void (*)(const Loop&, T*, const T*, const T*) {
  using enum BinaryFn;
  if constexpr (std::is_integral_v<T>) {
    if (fn == kAnd) return binary_row<kAnd, T>;
    if (fn == kOr) return binary_row<kOr, T>;
    if (fn == kXor) return binary_row<kXor, T>;
    if (fn == kShiftLeft) return binary_row<kShiftLeft, T>;
    if (fn == kShiftRight) return binary_row<kShiftRight, T>;
  }
  switch (fn) {
    case kAdd: return binary_row<kAdd, T>;
    case kSub: return binary_row<kSub, T>;
    case kMul: return binary_row<kMul, T>;
    case kDiv: return binary_row<kDiv, T>;
    case kPow: return binary_row<kPow, T>;
    case kMax: return binary_row<kMax, T>;
    case kMin: return binary_row<kMin, T>;
    case kLeakyRelu: return binary_row<kLeakyRelu, T>;
    case kMod: return binary_row<kMod, T>;
    case kRem: return binary_row<kRem, T>;
    case kEqual: return binary_row<kEqual, T>;
    case kLess: return binary_row<kLess, T>;
    case kLessEqual: return binary_row<kLessEqual, T>;
    default: break;
  }
  fail("binary function {} is not defined for {}", static_cast<int>(fn), dtype_name(dtype_of<T>()));
}

void equal_strings_row(const Loop& row, bool* out, const std::string_view* a,
                       const std::string_view* b) {
  for (int64_t i = 0; i < row.count; ++i) out[i] = a[i * row.strides[1]] == b[i * row.strides[2]];
}

void binary(const Binary& op, KernelCall& call) {
  const TensorView a = call.input(0);
  const TensorView b = call.input(1);
  const TensorView result = call.output(0);
  LoopNest loops = broadcast_loops(result.shape, a.shape, b.shape);
  const Loop row = loops.take_innermost();
  if (a.dtype == DType::kString) {
    return loops.for_each([&](const Offsets& at) {
      equal_strings_row(row, result.as<bool>() + at[0], a.as<std::string_view>() + at[1],
                        b.as<std::string_view>() + at[2]);
    });
  }
  with_arithmetic_type(a.dtype, [&]<class T> {
    const auto compute_row = binary_row_for<T>(op.fn);
    PieceReader<T> left(a), right(b);
    loops.for_each([&](const Offsets& at) {
      write_pieces<T>(result, at[0], row.count, [&](T* out, int64_t done, int64_t count) {
        const auto read = [&](PieceReader<T>& reader, int i) {
          return row.strides[i] == 0 ? reader.read(at[i], 1) : reader.read(at[i] + done, count);
        };
        compute_row({count, row.strides}, out, read(left, 1), read(right, 2));
      });
    });
  });
}

void select(const Select&, KernelCall& call) {
  const TensorView condition = call.input(0);
  const TensorView a = call.input(1);
  const TensorView b = call.input(2);
  const TensorView result = call.output(0);
  LoopNest loops = broadcast_loops(result.shape, condition.shape, a.shape, b.shape);
  const Loop row = loops.take_innermost();
  with_opaque_type(result.dtype, [&]<class T> {
    loops.for_each([&](const Offsets& at) {
      const auto [count, steps] = row;
      T* out = result.as<T>() + at[0];
      const uint8_t* chosen = condition.as<uint8_t>() + at[1];
      const T* if_true = a.as<T>() + at[2];
      const T* if_false = b.as<T>() + at[3];
      for (int64_t i = 0; i < count; ++i) {
        out[i] = *(chosen[i * steps[1]] != 0 ? if_true + i * steps[2] : if_false + i * steps[3]);
      }
    });
  });
}

}  // namespace

struct ElementwiseKernels {
  static constexpr std::array kEntries = {kernel<Unary, unary>(), kernel<Binary, binary>(),
                                          kernel<Select, select>()};
};

KernelList elementwise_kernels() { return list_of<ElementwiseKernels>(); }

}  // namespace kiln::portable
