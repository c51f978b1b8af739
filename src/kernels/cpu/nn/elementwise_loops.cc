#include "kernels/cpu/nn/elementwise_loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/elementwise_loops.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"
#include "kernels/cpu/simd/power-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats negate(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats absolute(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats square_root(Floats x) { return hn::Sqrt(x); }

#if HWY_TARGET == HWY_SCALAR
// Highway's own versions for this target misround some halves and large numbers.
HWY_INLINE Floats round_down(Floats x) { return splat(std::floor(hn::GetLane(x))); }
HWY_INLINE Floats round_up(Floats x) { return splat(std::ceil(hn::GetLane(x))); }
HWY_INLINE Floats round_to_even(Floats x) { return splat(std::nearbyint(hn::GetLane(x))); }
#else
HWY_INLINE Floats round_down(Floats x) { return hn::Floor(x); }
HWY_INLINE Floats round_up(Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats round_to_even(Floats x) { return hn::Round(x); }
#endif

HWY_INLINE Floats sign(Floats x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), zeros()), hn::CopySignToAbs(splat(1), x), x);
}

HWY_INLINE Floats hard_swish(Floats x) {
  return hn::Mul(x, clamp(hn::MulAdd(x, splat(1.0f / 6), splat(0.5f)), zeros(), splat(1)));
}

HWY_INLINE Floats add(Floats a, Floats b) { return hn::Add(a, b); }
HWY_INLINE Floats subtract(Floats a, Floats b) { return hn::Sub(a, b); }
HWY_INLINE Floats multiply(Floats a, Floats b) { return hn::Mul(a, b); }
HWY_INLINE Floats divide(Floats a, Floats b) { return hn::Div(a, b); }

HWY_INLINE Floats leaky_relu(Floats a, Floats b) {
  return hn::IfThenElse(hn::Lt(a, zeros()), hn::Mul(a, b), a);
}

HWY_INLINE Floats as_mask(hn::Mask<FloatTag> mask) { return hn::VecFromMask(FloatTag(), mask); }
HWY_INLINE Floats is_nan(Floats x) { return as_mask(hn::Not(hn::Eq(x, x))); }
HWY_INLINE Floats equal(Floats a, Floats b) { return as_mask(hn::Eq(a, b)); }
HWY_INLINE Floats less(Floats a, Floats b) { return as_mask(hn::Lt(a, b)); }
HWY_INLINE Floats less_equal(Floats a, Floats b) { return as_mask(hn::Le(a, b)); }
HWY_INLINE Floats bit_not(Floats x) { return hn::Not(x); }
HWY_INLINE Floats bit_and(Floats a, Floats b) { return hn::And(a, b); }
HWY_INLINE Floats bit_or(Floats a, Floats b) { return hn::Or(a, b); }
HWY_INLINE Floats bit_xor(Floats a, Floats b) { return hn::Xor(a, b); }

/// Leaves the lanes with huge angles to the C library.
template <Floats (*kFn)(Floats), float (*kLibm)(float)>
HWY_NOINLINE Floats of_huge_angles(Floats x) {
  float angles[kLanes], results[kLanes];
  store(x, angles);
  store(kFn(x), results);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (std::abs(angles[i]) > kMaxAngle) results[i] = kLibm(angles[i]);
  }
  return load(results);
}

template <Floats (*kFn)(Floats), float (*kLibm)(float)>
HWY_INLINE Floats of_any_angle(Floats x) {
  const bool is_usual = hn::AllFalse(FloatTag(), hn::Gt(hn::Abs(x), splat(kMaxAngle)));
  return HWY_LIKELY(is_usual) ? kFn(x) : of_huge_angles<kFn, kLibm>(x);
}

template <Floats (*kFn)(Floats)>
KILN_INTERLEAVE void unary_loop(const float* x, float* y, int64_t rows, int64_t columns,
                                int64_t row_stride) {
  constexpr int kChains = kLanes == 16 ? 4 : kLanes == 1 ? 1 : 2;
  for (int64_t row = 0; row < rows; ++row, x += row_stride, y += row_stride) {
    int64_t i = 0;
    for (; i + kChains * kLanes <= columns; i += kChains * kLanes) {
      Floats results[kChains];
      HWY_UNROLL(4)
      for (int j = 0; j < kChains; ++j) results[j] = kFn(load(x + i + j * kLanes));
      for (int j = 0; j < kChains; ++j) store(results[j], y + i + j * kLanes);
    }
    for (; kChains > 1 && i < columns; i += kLanes) {
      const int64_t count = std::min(kLanes, columns - i);
      store_partial(kFn(load_partial(x + i, count)), y + i, count);
    }
  }
}

template <float (*kFn)(float)>
void libm_loop(const float* x, float* y, int64_t rows, int64_t columns, int64_t row_stride) {
  for (int64_t row = 0; row < rows; ++row, x += row_stride, y += row_stride) {
    for (int64_t i = 0; i < columns; ++i) y[i] = kFn(x[i]);
  }
}

template <Floats (*kFn)(Floats, Floats), bool kScalarA, bool kScalarB>
void binary_loop(const float* a, const float* b, float* y, int64_t count) {
  const Floats scalar = kScalarA ? splat(*a) : kScalarB ? splat(*b) : zeros();
  const auto compute = [=](int64_t i, auto part) KILN_SIMD_LAMBDA {
    part.store(kFn(kScalarA ? scalar : part.load(a + i), kScalarB ? scalar : part.load(b + i)),
               y + i);
  };
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    for (int j = 0; j < 4; ++j) compute(done + j * kLanes, WholeVector());
  }
  for_each_vector(count - done,
                  [=](int64_t i, auto part) KILN_SIMD_LAMBDA { compute(done + i, part); });
}

template <Floats (*kFn)(Floats, Floats)>
constexpr ElementwiseLoops::BinaryForms kBinaryForms = {
    binary_loop<kFn, false, false>, binary_loop<kFn, true, false>, binary_loop<kFn, false, true>};

template <bool kScalarA, bool kScalarB>
void pow_loop(const float* a, const float* b, float* y, int64_t count) {
  if (kScalarB && *b == 2) return binary_loop<multiply, false, false>(a, a, y, count);
  float bases[kPowerBlock], exponents[kPowerBlock], powers[kPowerBlock];
  std::fill_n(bases, kPowerBlock, *a);
  std::fill_n(exponents, kPowerBlock, *b);
  for (int64_t done = 0; done < count; done += kPowerBlock) {
    const int64_t length = std::min(count - done, kPowerBlock);
    if (!kScalarA) std::copy_n(a + done, length, bases);
    if (!kScalarB) std::copy_n(b + done, length, exponents);
    raise_block(bases, exponents, length, powers);
    std::copy_n(powers, length, y + done);
  }
}

void widen_bytes(DType from, const uint8_t* __restrict x, float* __restrict y, int64_t count) {
  if (from == DType::kUint8) return void(std::copy_n(x, count, y));
  if (from == DType::kInt8) return void(std::copy_n(reinterpret_cast<const int8_t*>(x), count, y));
  for (int64_t i = 0; i < count; ++i) {
    const int32_t mask = x[i] != 0 ? -1 : 0;
    std::memcpy(y + i, &mask, sizeof(mask));
  }
}

void narrow_masks(const float* __restrict x, uint8_t* __restrict y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    uint32_t mask = 0;
    std::memcpy(&mask, x + i, sizeof(mask));
    y[i] = mask & 1;
  }
}

void copy_rows(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
    for_each_vector(columns, [&](int64_t i, auto part)
                                 KILN_SIMD_LAMBDA { part.store(part.load(from + i), to + i); });
  }
}

void repeat_column(const float* column, float* to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, to += columns) {
    const Floats value = splat(column[row]);
    for_each_vector(columns,
                    [&](int64_t i, auto part) KILN_SIMD_LAMBDA { part.store(value, to + i); });
  }
}

constexpr ElementwiseLoops::Unary loop_for(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::kNeg: return unary_loop<negate>;
    case UnaryFn::kAbs: return unary_loop<absolute>;
    case UnaryFn::kSign: return unary_loop<sign>;
    case UnaryFn::kFloor: return unary_loop<round_down>;
    case UnaryFn::kCeil: return unary_loop<round_up>;
    case UnaryFn::kRound: return unary_loop<round_to_even>;
    case UnaryFn::kSqrt: return unary_loop<square_root>;
    case UnaryFn::kExp: return unary_loop<exp>;
    case UnaryFn::kExpm1: return unary_loop<expm1>;
    case UnaryFn::kLog: return unary_loop<log>;
    case UnaryFn::kSin: return unary_loop<of_any_angle<sin, sinf>>;
    case UnaryFn::kCos: return unary_loop<of_any_angle<cos, cosf>>;
    case UnaryFn::kTan: return libm_loop<tanf>;
    case UnaryFn::kAsin: return libm_loop<asinf>;
    case UnaryFn::kAcos: return libm_loop<acosf>;
    case UnaryFn::kAtan: return libm_loop<atanf>;
    case UnaryFn::kSinh: return libm_loop<sinhf>;
    case UnaryFn::kCosh: return libm_loop<coshf>;
    case UnaryFn::kTanh: return unary_loop<tanh>;
    case UnaryFn::kAsinh: return libm_loop<asinhf>;
    case UnaryFn::kAcosh: return libm_loop<acoshf>;
    case UnaryFn::kAtanh: return libm_loop<atanhf>;
    case UnaryFn::kErf: return unary_loop<erf>;
    case UnaryFn::kSigmoid: return unary_loop<sigmoid>;
    case UnaryFn::kSoftplus: return unary_loop<softplus>;
    case UnaryFn::kSilu: return unary_loop<silu>;
    case UnaryFn::kHardSwish: return unary_loop<hard_swish>;
    case UnaryFn::kGelu: return unary_loop<gelu>;
    case UnaryFn::kGeluTanh: return unary_loop<gelu_tanh>;
    case UnaryFn::kNot: return unary_loop<bit_not>;
    case UnaryFn::kIsNan: return unary_loop<is_nan>;
  }
  return nullptr;
}

constexpr ElementwiseLoops::BinaryForms loops_for(BinaryFn fn) {
  switch (fn) {
    case BinaryFn::kAdd: return kBinaryForms<add>;
    case BinaryFn::kSub: return kBinaryForms<subtract>;
    case BinaryFn::kMul: return kBinaryForms<multiply>;
    case BinaryFn::kDiv: return kBinaryForms<divide>;
    case BinaryFn::kPow:
      return {pow_loop<false, false>, pow_loop<true, false>, pow_loop<false, true>};
    case BinaryFn::kMax: return kBinaryForms<maximum>;
    case BinaryFn::kMin: return kBinaryForms<minimum>;
    case BinaryFn::kLeakyRelu: return kBinaryForms<leaky_relu>;
    case BinaryFn::kAnd: return kBinaryForms<bit_and>;
    case BinaryFn::kOr: return kBinaryForms<bit_or>;
    case BinaryFn::kXor: return kBinaryForms<bit_xor>;
    case BinaryFn::kEqual: return kBinaryForms<equal>;
    case BinaryFn::kLess: return kBinaryForms<less>;
    case BinaryFn::kLessEqual: return kBinaryForms<less_equal>;
    default: return {};
  }
}

constexpr ElementwiseLoops make_loops() {
  ElementwiseLoops loops = {.widen = widen_bytes,
                            .narrow = narrow_masks,
                            .copy_rows = copy_rows,
                            .repeat_column = repeat_column};
  for (size_t i = 0; i < loops.unary.size(); ++i) loops.unary[i] = loop_for(UnaryFn(i));
  for (size_t i = 0; i < loops.binary.size(); ++i) loops.binary[i] = loops_for(BinaryFn(i));
  return loops;
}

constexpr ElementwiseLoops kLoops = make_loops();

const ElementwiseLoops* target_loops() { return &kLoops; }

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

const ElementwiseLoops& elementwise_loops() { return *KILN_DISPATCH(target_loops)(); }

}  // namespace kiln::cpu
#endif
