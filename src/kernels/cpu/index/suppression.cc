#include "kernels/cpu/index/suppression.h"

#include <algorithm>

#include "kernels/cpu/index/ranking.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/index/suppression.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Boxes in groups of a vector's worth, with a vector for each of their five numbers.
class TakenBoxes {
 public:
  static constexpr int64_t kNumbers = 5;

  explicit TakenBoxes(float* memory) : memory_(memory) {}

  void add(const portable::Box& box) {
    float* group = memory_ + count_ / kLanes * kLanes * kNumbers;
    // A box of no size overlaps nothing.
    if (count_ % kLanes == 0) std::fill_n(group, kLanes * kNumbers, 0.0f);
    const float numbers[] = {box.first.low, box.first.high, box.second.low, box.second.high,
                             box.area};
    for (int64_t i = 0; i < kNumbers; ++i) group[i * kLanes + count_ % kLanes] = numbers[i];
    ++count_;
  }

  bool any_overlaps(const portable::Box& box, float threshold) const {
    const auto overlap = [](portable::BoxExtent own, const float* others) KILN_SIMD_LAMBDA {
      const Floats high = hn::Min(splat(own.high), load(others + kLanes));
      return hn::Max(hn::Sub(high, hn::Max(splat(own.low), load(others))), zeros());
    };
    for (int64_t first = 0; first < count_; first += kLanes) {
      const float* group = memory_ + first * kNumbers;
      const Floats shared =
          hn::Mul(overlap(box.first, group), overlap(box.second, group + 2 * kLanes));
      const Floats both = hn::Sub(hn::Add(splat(box.area), load(group + 4 * kLanes)), shared);
      if (!hn::AllFalse(FloatTag(), hn::Gt(hn::Div(shared, both), splat(threshold)))) return true;
    }
    return false;
  }

 private:
  float* memory_;
  int64_t count_ = 0;
};

void suppress_rows(const portable::Suppression& job, bool centered, int64_t* taken, int64_t* counts,
                   Workspace& workspace) {
  constexpr int64_t kGrain = 4096;
  const int64_t boxes = job.box_count;
  const auto entries = workspace.scratch_per_worker<Ranked>(2 * boxes);
  const auto memory =
      workspace.scratch_per_worker<float>(round_up(job.limit, kLanes) * TakenBoxes::kNumbers);
  workspace.parallel_ranges(
      job.rows, kGrain / boxes, [&](int64_t begin, int64_t end, int worker) HWY_ATTR {
        for (int64_t row = begin; row < end; ++row) {
          const float* scores = job.scores + row * boxes;
          Ranked* last = entries[worker];
          for (int64_t box = 0; box < boxes; ++box) {
            if (job.admits(scores[box])) *last++ = ranked(scores[box], box, true);
          }
          const std::span candidates(entries[worker], last);
          sort_ranked(candidates, last);
          TakenBoxes kept(memory[worker]);
          int64_t count = 0;
          for (size_t i = 0; i < candidates.size() && count < job.limit; ++i) {
            const int64_t index = index_of(candidates[i]);
            const auto box =
                portable::read_box(job.boxes + (row / job.classes * boxes + index) * 4, centered);
            if (kept.any_overlaps(box, job.max_overlap)) continue;
            kept.add(box);
            taken[row * job.limit + count++] = index;
          }
          counts[row] = count;
        }
      });
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void suppress(const portable::Suppression& job, bool centered, int64_t* taken, int64_t* counts,
              Workspace& workspace) {
  if (job.rows > 0) KILN_DISPATCH(suppress_rows)(job, centered, taken, counts, workspace);
}

}  // namespace kiln::cpu
#endif
