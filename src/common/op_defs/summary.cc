#include "common/op_defs/summary.h"

#include <algorithm>
#include <utility>

namespace kiln {

void Summary::merge(const Summary& other) {
  zeros += other.zeros;
  non_finite += other.non_finite;
  if (!other.has_range()) return;
  const bool had_range = has_range();
  min = had_range ? std::min(min, other.min) : other.min;
  max = had_range ? std::max(max, other.max) : other.max;

  const int64_t widest = std::max(exponent, other.exponent);
  const int64_t shift = std::min<int64_t>(widest - exponent, kBinsLog2);
  const int64_t other_shift = std::min<int64_t>(widest - other.exponent, kBinsLog2);
  exponent = widest;
  for (const int side : {0, 1}) {
    for (int bin = 1; shift > 0 && bin < kBins; ++bin) {
      counts[side][bin >> shift] += std::exchange(counts[side][bin], 0);
    }
    for (int bin = 0; bin < kBins; ++bin)
      counts[side][bin >> other_shift] += other.counts[side][bin];
  }
}

}  // namespace kiln
