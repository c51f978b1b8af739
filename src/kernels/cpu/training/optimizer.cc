#include "kernels/cpu/training/optimizer.h"

#include <cmath>

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/training/optimizer.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// A moment that no gradient feeds decays until rounding holds it at a subnormal number, on which
/// arithmetic is a hundred times as slow.
HWY_INLINE Floats flushed(Floats x) {
  return hn::IfThenZeroElse(hn::Lt(hn::Abs(x), splat(std::numeric_limits<float>::min())), x);
}

// The arguments are copies, so that the compiler knows that no store changes them.
void run_update(StepFactors factors, WeightSpan span) {
  for_each_vector(span.count, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const Floats weights = part.load(span.weights + i);
    Floats g = part.load(span.gradient + i);
    if (factors.decay != 0) g = hn::MulAdd(splat(factors.decay), weights, g);
    Floats move = g;
    if (span.means) {
      move = flushed(hn::MulAdd(splat(factors.keep_mean), part.load(span.means + i),
                                hn::Mul(splat(factors.add_mean), g)));
      part.store(move, span.means + i);
      if (factors.nesterov) move = hn::MulAdd(splat(factors.keep_mean), move, g);
    }
    if (span.squares) {
      const Floats squares =
          flushed(hn::MulAdd(splat(factors.keep_square), part.load(span.squares + i),
                             hn::Mul(hn::Mul(splat(factors.add_square), g), g)));
      part.store(squares, span.squares + i);
      move = hn::Div(
          move, hn::MulAdd(hn::Sqrt(squares), splat(factors.root_scale), splat(factors.epsilon)));
    }
    part.store(hn::NegMulAdd(splat(factors.rate), move, hn::Mul(splat(factors.shrink), weights)),
               span.weights + i);
  });
}

void run_scale_to_unit(float* row, int64_t length) {
  Floats squares = zeros();
  for_each_vector(length, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const Floats x = part.load(row + i);
    squares = hn::MulAdd(x, x, squares);
  });
  const float total = sum_of_lanes(squares);
  if (total == 0) return;
  const Floats scale = splat(1 / std::sqrt(total));
  for_each_vector(length, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    part.store(hn::Mul(part.load(row + i), scale), row + i);
  });
}

void run_threshold_backward(const float* values, const float* x, float threshold, bool above,
                            float* y, int64_t count) {
  for_each_vector(count, [=](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const Floats level = part.load(x + i);
    const auto open = above ? hn::Gt(level, splat(threshold)) : hn::Le(level, splat(threshold));
    part.store(hn::IfThenElseZero(open, part.load(values + i)), y + i);
  });
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void update_weights(const StepFactors& factors, const WeightSpan& span) {
  KILN_DISPATCH(run_update)(factors, span);
}

void scale_to_unit(float* row, int64_t length) { KILN_DISPATCH(run_scale_to_unit)(row, length); }

void gate(const float* values, const float* x, float threshold, bool above, float* y,
          int64_t count) {
  KILN_DISPATCH(run_threshold_backward)(values, x, threshold, above, y, count);
}

}  // namespace kiln::cpu
#endif
