#include "common/base/workspace.h"

#include <algorithm>
#include <utility>

namespace kiln {

void Workspace::parallel_ranges(int64_t count, int64_t grain,
                                FunctionRef<void(int64_t, int64_t, int)> body) {
  // More ranges than workers, so that a worker that was held up can be relieved.
  constexpr int64_t kRangesPerWorker = 4;
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  if (workers() == 1 || count < 2 * grain) return body(0, count, 0);
  const int64_t grains = ceil_div(count, grain);
  const int64_t per_worker = std::min(count / grain / workers(), kRangesPerWorker);
  const int64_t ranges = per_worker > 0 ? per_worker * workers() : count / grain;
  parallel_for(ranges, [&](int64_t range, int worker) {
    const int64_t begin = grains * range / ranges * grain;
    body(begin, std::min(grains * (range + 1) / ranges * grain, count), worker);
  });
}

std::byte* Workspace::take(size_t bytes) {
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  std::byte* start = used_ + bytes <= capacity_
                         ? block_.get() + used_
                         : overflow_.emplace_back(Overflow{used_, allocate(bytes)}).memory.get();
  used_ += bytes;
  peak_ = std::max(peak_, used_);
  return start;
}

void Workspace::trim() {
  if (!is_oversized(capacity_, std::exchange(peak_, 0))) return;
  block_.reset();
  capacity_ = 0;
}

void Workspace::grow() {
  const size_t needed = std::exchange(peak_, 0);
  block_.reset();
  capacity_ = 0;
  block_ = allocate(needed);
  capacity_ = needed;
}

}  // namespace kiln
