// The part of an `Epilogue` that finishes in registers. Compiled once for each target.

#if defined(KILN_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_EPILOGUE_INL_H
#undef KILN_EPILOGUE_INL_H
#else
#define KILN_EPILOGUE_INL_H
#endif

#include "kernels/cpu/gemm/epilogue.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// Finishes and stores sums for runs of pixels. The caller starts them from `bias`, and runs
/// `post`.
class OutputWriter {
 public:
  HWY_INLINE OutputWriter(const Epilogue& epilogue, float* output, int64_t stride)
      : epilogue_(epilogue), clamps_(epilogue.clamps()), output_(output), stride_(stride) {}

  template <class Part>
  HWY_INLINE Floats bias(int64_t channel, Part part) const {
    return epilogue_.bias ? part.load(epilogue_.bias + channel) : zeros();
  }

  /// Writes the first `count` of `sums`, which is at least one, to adjacent pixels.
  template <int kPixels, class Part>
  HWY_INLINE void write(Floats (&sums)[kPixels], int64_t count, int64_t pixel, int64_t channel,
                        Part part) const {
    if (epilogue_.residual) {
      const float* from = epilogue_.at(pixel, channel).residual;
      HWY_UNROLL(16)
      for (int i = 0; i < kPixels; ++i) {
        if (i > 0) advance(from, i < count ? epilogue_.residual_stride : 0);
        sums[i] = hn::Add(sums[i], part.load(from));
      }
    }
    if (clamps_) {
      const Floats lo = splat(epilogue_.lo);
      const Floats hi = splat(epilogue_.hi);
      HWY_UNROLL(16)
      for (int i = 0; i < kPixels; ++i) sums[i] = clamp(sums[i], lo, hi);
    }
    float* to = output_ + pixel * stride_ + channel;
    part.store(sums[0], to);
    HWY_UNROLL(16)
    for (int i = 1; i < kPixels; ++i) {
      if (i >= count) break;
      advance(to, stride_);
      part.store(sums[i], to);
    }
  }

 private:
  Epilogue epilogue_;
  bool clamps_;
  float* output_;
  int64_t stride_;
};

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
