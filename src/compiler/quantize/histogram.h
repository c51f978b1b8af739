#pragma once

#include <cstdint>
#include <vector>

namespace kiln {

/// Counts in equally wide bins. Values are taken to be spread evenly within each.
struct Histogram {
  double low = 0;
  double high = 0;
  std::vector<double> counts;

  int64_t size() const { return static_cast<int64_t>(counts.size()); }
  /// Where a bin begins. `size()` gives `high`.
  double edge(int64_t bin) const {
    return low + (high - low) * static_cast<double>(bin) / static_cast<double>(size());
  }

  /// The same values in other bins. Those outside the new range go to its first or last bin.
  Histogram rebinned(double new_low, double new_high, int64_t bins) const;
};

}  // namespace kiln
