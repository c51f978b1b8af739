#include "compiler/quantize/histogram.h"

#include <algorithm>
#include <numeric>

namespace kiln {

Histogram Histogram::rebinned(double new_low, double new_high, int64_t bins) const {
  std::vector<double> before(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), before.begin() + 1);
  const auto count_below = [&](double x) {
    if (x <= low) return 0.0;
    if (x >= high) return before.back();
    const double position = (x - low) / (high - low) * static_cast<double>(size());
    const int64_t bin = std::min(static_cast<int64_t>(position), size() - 1);
    return before[bin] + counts[bin] * (position - static_cast<double>(bin));
  };

  Histogram result{new_low, new_high, std::vector<double>(bins)};
  double taken = 0;
  for (int64_t bin = 0; bin < bins; ++bin) {
    const double below = bin + 1 == bins ? before.back() : count_below(result.edge(bin + 1));
    result.counts[bin] = std::max(below - taken, 0.0);
    taken = below;
  }
  return result;
}

}  // namespace kiln
