#include "kernels/cpu/image/resample.h"

#include <algorithm>

#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/image/resample.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

using RowTaps = portable::Taps<float>;

/// `kCount` is the number of taps, or 0 for any.
template <int kCount>
HWY_INLINE void blend_rows(const RowTaps& taps, const float* x, int64_t inner, float* y) {
  const int64_t count = kCount > 0 ? kCount : taps.count;
  const float* weights = taps.weights;
  const Floats first = splat(weights[0]), last = splat(weights[count - 1]);
  for_each_vector(inner, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    Floats sum = hn::Mul(first, part.load(x + i));
    for (int64_t t = 1; t < count; ++t) {
      sum =
          hn::MulAdd(t + 1 == kCount ? last : splat(weights[t]), part.load(x + t * inner + i), sum);
    }
    part.store(sum, y + i);
  });
}

void resample_rows(const AxisView& view, std::span<const RowTaps> all, int64_t begin, int64_t end,
                   const float* x, float* y) {
  const int64_t inner = view.inner, size = std::ssize(all);
  x += begin / size * view.length * inner;
  y += begin * inner;
  for (int64_t i = begin % size; begin < end; ++begin, y += inner) {
    const RowTaps& taps = all[i];
    const float* rows = x + taps.first * inner;
    switch (taps.count) {
      case 1: blend_rows<1>(taps, rows, inner, y); break;
      case 2: blend_rows<2>(taps, rows, inner, y); break;
      case 4: blend_rows<4>(taps, rows, inner, y); break;
      default: blend_rows<0>(taps, rows, inner, y);
    }
    if (++i == size) i = 0, x += view.length * inner;
  }
}

/// For rows shorter than a vector: the taps of each element of a plane of the result.
class ElementTaps {
 public:
  ElementTaps(const AxisView& view, std::span<const RowTaps> all, Workspace& workspace)
      : elements_(std::ssize(all) * view.inner),
        taps_(std::ranges::max(all, {}, &RowTaps::count).count),
        starts_(workspace.scratch<int32_t>(ceil_div(elements_, kLanes))),
        indices_(workspace.scratch<int32_t>(round_up(elements_, kLanes) * taps_)),
        weights_(workspace.scratch<float>(round_up(elements_, kLanes) * taps_)) {
    const int64_t plane = view.length * view.inner;
    for (int64_t first = 0, row = 0, column = 0; first < elements_; first += kLanes) {
      int32_t* indices = indices_ + first * taps_;
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const RowTaps& taps = all[row];
        for (int64_t t = 0; t < taps_; ++t) {
          indices[t * kLanes + lane] =
              (taps.first + std::min(t, taps.count - 1)) * view.inner + column;
          weights_[first * taps_ + t * kLanes + lane] = t < taps.count ? taps.weights[t] : 0;
        }
        if (first + lane + 1 < elements_ && ++column == view.inner) column = 0, ++row;
      }
      const auto [low, high] = std::ranges::minmax(std::span(indices, taps_ * kLanes));
      const auto start = static_cast<int32_t>(std::min<int64_t>(low, plane - kLanes));
      const bool is_near = start >= 0 && high - start < kLanes;
      starts_[first / kLanes] = is_near ? start : kScattered;
      for (int64_t i = 0; is_near && i < taps_ * kLanes; ++i) indices[i] -= start;
    }
  }

  void resample_planes(int64_t planes, int64_t plane_size, const float* x, float* y) const {
    for (int64_t i = 0; i < planes; ++i, x += plane_size, y += elements_) {
      taps_ == 1   ? resample_plane<1>(x, y)
      : taps_ == 2 ? resample_plane<2>(x, y)
                   : resample_plane<0>(x, y);
    }
  }

 private:
  /// In place of a start, for a vector whose taps do not all lie within one vector of the input.
  static constexpr int32_t kScattered = -1;

  template <int kCount>
  HWY_INLINE void resample_plane(const float* x, float* y) const {
    const int64_t count = kCount > 0 ? kCount : taps_;
    const int32_t *starts = starts_, *indices = indices_;
    const float* weights = weights_;
    for_each_vector(elements_, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const int32_t start = *starts++;
      Floats sum = zeros();
      for (int64_t t = 0; t < count; ++t, indices += kLanes, weights += kLanes) {
        const Ints places = hn::LoadU(IntTag(), indices);
        const Floats value =
            start == kScattered
                ? hn::GatherIndex(FloatTag(), x, places)
                : hn::TableLookupLanes(load(x + start), hn::IndicesFromVec(FloatTag(), places));
        // A tap that only fills the table must not turn an infinity into NaN.
        const Floats weight = load(weights);
        sum = t == 0 ? hn::Mul(weight, value)
                     : hn::MulAdd(weight, hn::IfThenZeroElse(hn::Eq(weight, zeros()), value), sum);
      }
      part.store(sum, y + i);
    });
  }

  int64_t elements_;
  int64_t taps_;
  /// For each vector, where its inputs start. Its indices count from there.
  int32_t* starts_;
  /// [vector][tap][lane]
  int32_t* indices_;
  float* weights_;
};

void run_resample(const AxisView& view, std::span<const RowTaps> taps, const float* x, float* y,
                  Workspace& workspace) {
  // Fewer planes would not repay the table.
  constexpr int64_t kLeastPlanes = 8;
  const int64_t size = std::ssize(taps), plane = view.length * view.inner;
  if (view.inner >= 4 || view.outer < kLeastPlanes || plane > INT32_MAX) {
    return for_row_ranges(
        view.outer * size, view.inner, workspace,
        [&](int64_t begin, int64_t end) { resample_rows(view, taps, begin, end, x, y); });
  }
  const ElementTaps table(view, taps, workspace);
  for_row_ranges(view.outer, size * view.inner, workspace, [&](int64_t begin, int64_t end) {
    table.resample_planes(end - begin, plane, x + begin * plane, y + begin * size * view.inner);
  });
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void resample(const AxisView& view, std::span<const portable::Taps<float>> taps, const float* x,
              float* y, Workspace& workspace) {
  KILN_DISPATCH(run_resample)(view, taps, x, y, workspace);
}

}  // namespace kiln::cpu
#endif
