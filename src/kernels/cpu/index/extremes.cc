#include "kernels/cpu/index/extremes.h"

#include <algorithm>

#include "kernels/cpu/gemm/block_grid.h"
#include "kernels/cpu/index/ranking.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/index/extremes.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The lanes where `x` beats `bound`, or is NaN.
template <bool kLargest>
HWY_INLINE auto beats(Floats x, Floats bound) {
  return hn::Not(kLargest ? hn::Le(x, bound) : hn::Ge(x, bound));
}

template <bool kLargest>
int64_t extreme_of_line(const float* x, int64_t length, bool last) {
  const float best = fold_line<ExtremeFold<kLargest>>(length, LineElements{x});
  const auto is_best = [best](float value) { return value == best || value != value; };
  if (last) {
    int64_t i = length - 1;
    while (!is_best(x[i])) --i;
    return i;
  }
  int64_t i = 0;
  for (; i + kLanes < length; i += kLanes) {
    if (!hn::AllTrue(FloatTag(), kLargest ? hn::Lt(load(x + i), splat(best))
                                          : hn::Gt(load(x + i), splat(best))))
      break;
  }
  return std::find_if(x + i, x + length, is_best) - x;
}

/// Goes through the rows in turn, so that each is read in one stream.
template <bool kLargest>
void extremes_of_columns(const AxisView& view, AxisStrip strip, bool last, const float* x,
                         int64_t* y) {
  HWY_ALIGN float bests[AxisStrip::kMaxColumns];
  HWY_ALIGN int32_t winners[AxisStrip::kMaxColumns];
  for (int64_t turn = 0; turn < view.length; ++turn) {
    const auto row = static_cast<int32_t>(last ? view.length - 1 - turn : turn);
    const float* line = x + strip.offset(view) + row * view.inner;
    const Ints index = hn::Set(IntTag(), row);
    for_each_vector(strip.columns, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const Floats value = part.load(line + i);
      prefetch_to_l2(line + i, AxisStrip::kMaxColumns * sizeof(float));
      if (turn == 0) return store(value, bests + i), hn::Store(index, IntTag(), winners + i);
      const Floats best = load(bests + i);
      const auto wins = hn::And(beats<kLargest>(value, best), hn::Eq(best, best));
      store(hn::IfThenElse(wins, value, best), bests + i);
      hn::Store(
          hn::IfThenElse(hn::RebindMask(IntTag(), wins), index, hn::Load(IntTag(), winners + i)),
          IntTag(), winners + i);
    });
  }
  std::copy_n(winners, strip.columns, y + strip.outer * view.inner + strip.first_column);
}

template <bool kLargest>
void find_extremes(const AxisView& view, bool last, const float* x, int64_t* y,
                   Workspace& workspace) {
  if (view.inner != 1) {
    return for_each_strip(view, workspace, [&](AxisStrip strip) {
      extremes_of_columns<kLargest>(view, strip, last, x, y);
    });
  }
  for_row_ranges(view.outer, view.length, workspace, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      y[i] = extreme_of_line<kLargest>(x + i * view.length, view.length, last);
    }
  });
}

void run_arg_extreme(const AxisView& view, bool largest, bool last, const float* x, int64_t* y,
                     Workspace& workspace) {
  (largest ? find_extremes<true> : find_extremes<false>)(view, last, x, y, workspace);
}

/// Where the first vector starts that may hold an element better than `bound`.
template <bool kLargest>
int64_t skip_worse_than(const float* x, IndexRange range, float bound) {
  int64_t i = range.begin;
  while (i + kLanes <= range.end &&
         hn::AllFalse(FloatTag(), beats<kLargest>(load(x + i), splat(bound)))) {
    i += kLanes;
  }
  return i;
}

/// Leaves the best `k` of a part of a line, in no order, in `kept`, which has room for `2 * k +
/// 32`. Whenever that fills, its worse half goes, and only better elements than the rest are added.
int64_t keep_best(const float* x, int64_t stride, IndexRange range, int64_t k, bool largest,
                  Ranked* kept) {
  int64_t count = 0;
  Ranked worst = UINT64_MAX;
  const auto trim = [&] {
    std::nth_element(kept, kept + k - 1, kept + count);
    count = k;
    worst = kept[k - 1];
  };
  while (range.begin < range.end) {
    if (stride == 1 && worst != UINT64_MAX) {
      range.begin =
          (largest ? skip_worse_than<true> : skip_worse_than<false>)(x, range, x[index_of(worst)]);
    }
    for (const int64_t end = std::min(range.begin + kLanes, range.end); range.begin < end;
         ++range.begin) {
      kept[count] = ranked(x[range.begin * stride], range.begin, largest);
      count += static_cast<int64_t>(kept[count] < worst);
    }
    if (count >= 2 * k + 16) trim();
  }
  if (count > k) trim();
  return count;
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void arg_extreme(const AxisView& view, bool largest, bool last, const float* x, int64_t* y,
                 Workspace& workspace) {
  KILN_DISPATCH(run_arg_extreme)(view, largest, last, x, y, workspace);
}

void top_k(const AxisView& view, int64_t k, bool largest, const float* x, int64_t* y,
           Workspace& workspace) {
  // Above this share of a line, sorting all of it is quicker than choosing first (Zen 2).
  constexpr int64_t kSortsAll = 12;
  constexpr int64_t kGrain = 4096;
  const int64_t lines = view.outer * view.inner, length = view.length, stride = view.inner;
  const bool sorts_all = k * kSortsAll > length;
  const int64_t room = sorts_all ? 2 * length : 2 * k + 32;
  const auto keep = KILN_DISPATCH(keep_best);

  // Threads share one long line, and then the best of their parts are compared.
  const int64_t parts =
      std::min<int64_t>(workspace.workers(), length / std::max(64 * k, 16 * kGrain));
  if (lines == 1 && parts > 1) {
    Ranked* all = workspace.scratch<Ranked>(parts * room);
    workspace.parallel_for(parts, [&](int64_t part, int) {
      keep(x, 1, even_share(length, parts, part), k, largest, all + part * room);
    });
    for (int64_t part = 1; part < parts; ++part) std::copy_n(all + part * room, k, all + part * k);
    std::sort(all, all + parts * k);
    std::transform(all, all + k, y, index_of);
    return;
  }

  const auto scratch = workspace.scratch_per_worker<Ranked>(room);
  workspace.parallel_ranges(lines, kGrain / length, [&](int64_t begin, int64_t end, int worker) {
    Ranked* entries = scratch[worker];
    for (int64_t line = begin; line < end; ++line) {
      const float* from = x + line / stride * length * stride + line % stride;
      if (sorts_all) {
        for (int64_t i = 0; i < length; ++i) entries[i] = ranked(from[i * stride], i, largest);
        sort_ranked({entries, entries + length}, entries + length);
      } else {
        std::sort(entries, entries + keep(from, stride, {0, length}, k, largest, entries));
      }
      int64_t* to = y + line / stride * k * stride + line % stride;
      for (int64_t i = 0; i < k; ++i) to[i * stride] = index_of(entries[i]);
    }
  });
}

}  // namespace kiln::cpu
#endif
