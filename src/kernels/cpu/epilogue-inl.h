// The part of an `Epilogue` that finishes in registers. Compiled once for each target.

#if defined(KILN_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_EPILOGUE_INL_H
#undef KILN_EPILOGUE_INL_H
#else
#define KILN_EPILOGUE_INL_H
#endif

#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// Finishes and stores sums a vector at a time. The caller starts them from `bias`, and runs
/// `post`.
class OutputWriter {
 public:
  HWY_INLINE OutputWriter(const Epilogue& epilogue, float* output, int64_t stride)
      : epilogue_(epilogue), clamps_(epilogue.clamps()), output_(output), stride_(stride) {}

  template <class Part>
  HWY_INLINE Floats bias(int64_t channel, Part part) const {
    return epilogue_.bias ? part.load(epilogue_.bias + channel) : zeros();
  }

  template <class Part>
  HWY_INLINE void write(Floats sums, int64_t pixel, int64_t channel, Part part) const {
    if (epilogue_.residual) {
      sums = hn::Add(sums, part.load(epilogue_.at(pixel, channel).residual));
    }
    if (clamps_) sums = clamp(sums, splat(epilogue_.lo), splat(epilogue_.hi));
    part.store(sums, output_ + pixel * stride_ + channel);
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
