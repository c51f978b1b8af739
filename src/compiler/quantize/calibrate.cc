#include "compiler/quantize/calibrate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include "common/base/error.h"
#include "compiler/quantize/histogram.h"

namespace kiln {
namespace {

using Counts = std::span<const double>;

struct Interval {
  double low;
  double high;
};

/// The integers that a tensor is laid over.
struct TrialGrid {
  /// One less than the number of integers.
  double steps;
  bool is_symmetric;

  double step(Interval range) const {
    if (!is_symmetric) return (range.high - range.low) / steps;
    return std::max(-range.low / ((steps + 1) / 2), range.high / ((steps - 1) / 2));
  }
};

double total(Counts counts) { return std::accumulate(counts.begin(), counts.end(), 0.0); }

/// Leaves out the same share of all values at each end.
Interval by_percentile(const Histogram& histogram, double zeros, double percentile) {
  const double allowed = (total(histogram.counts) + zeros) * (100 - percentile) / 100;
  int64_t begin = 0;
  int64_t end = histogram.size();
  for (double cut = 0; begin + 1 < end && (cut += histogram.counts[begin]) <= allowed;) ++begin;
  for (double cut = 0; begin + 1 < end && (cut += histogram.counts[end - 1]) <= allowed;) --end;
  return {histogram.edge(begin), histogram.edge(end)};
}

/// The squared error that a range causes: uniform rounding noise inside it, and clipping outside.
class SquaredError {
 public:
  SquaredError(const Histogram& histogram, TrialGrid grid) : histogram_(histogram), grid_(grid) {
    for (int64_t bin = 0; bin < histogram.size(); ++bin) {
      const double a = histogram.edge(bin);
      const double b = histogram.edge(bin + 1);
      const double count = histogram.counts[bin];
      const Moments last = below_.back();
      below_.push_back({last.count + count, last.sum + count * (a + b) / 2,
                        last.squares + count * (a * a + a * b + b * b) / 3});
    }
  }

  /// For the range of the bins in [begin, end), widened to include 0.
  double operator()(int64_t begin, int64_t end) const {
    const Interval range{std::min(histogram_.edge(begin), 0.0),
                         std::max(histogram_.edge(end), 0.0)};
    const double step = grid_.step(range);
    return between(begin, end).count * step * step / 12 + between(0, begin).distance(range.low) +
           between(end, histogram_.size()).distance(range.high);
  }

 private:
  struct Moments {
    double count = 0;
    double sum = 0;
    double squares = 0;

    /// The sum of the values' squared distances from `x`.
    double distance(double x) const { return squares - 2 * x * sum + count * x * x; }
  };

  Moments between(int64_t begin, int64_t end) const {
    const Moments& a = below_[begin];
    const Moments& b = below_[end];
    return {b.count - a.count, b.sum - a.sum, b.squares - a.squares};
  }

  const Histogram& histogram_;
  TrialGrid grid_;
  std::vector<Moments> below_{Moments()};
};

/// A symmetric grid's histogram must be centered on 0, and both of its ends move together.
Interval by_least_error(const Histogram& histogram, TrialGrid grid) {
  const SquaredError error(histogram, grid);
  const int64_t size = histogram.size();
  int64_t begin = 0;
  int64_t end = size;
  double least = error(begin, end);
  const auto consider = [&](int64_t new_begin, int64_t new_end) {
    const double found = error(new_begin, new_end);
    if (found < least) least = found, begin = new_begin, end = new_end;
  };
  if (grid.is_symmetric) {
    for (int64_t cut = 1; 2 * cut < size; ++cut) consider(cut, size - cut);
  } else {
    // Each end barely moves the best place of the other, so a few rounds settle both.
    for (int round = 0; round < 3; ++round) {
      for (int64_t bin = size; bin > begin; --bin) consider(begin, bin);
      for (int64_t bin = 0; bin < end; ++bin) consider(bin, end);
    }
  }
  return {histogram.edge(begin), histogram.edge(end)};
}

/// Makes a distribution with no zeros: each gets a little, which the other bins pay evenly.
void smooth(std::vector<double>& counts) {
  constexpr double kFloor = 1e-4;
  const auto zeros = static_cast<double>(std::ranges::count(counts, 0.0));
  const double toll = kFloor * zeros / std::max(static_cast<double>(counts.size()) - zeros, 1.0);
  for (double& count : counts) count = std::max(count - toll, kFloor);
  const double sum = total(counts);
  for (double& count : counts) count /= sum;
}

/// How much is lost by clipping to the bins in [begin, end) and merging them into `levels`.
double divergence(Counts counts, int64_t begin, int64_t end, int64_t levels) {
  const Counts window = counts.subspan(begin, end - begin);
  std::vector<double> clipped(window.begin(), window.end());
  clipped.front() += total(counts.first(begin));
  clipped.back() += total(counts.subspan(end));

  std::vector<double> merged(window.size());
  const int64_t group = std::ssize(window) / levels;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t first = level * group;
    const Counts bins = window.subspan(first, level + 1 == levels ? window.size() - first : group);
    const int64_t filled = std::ssize(bins) - std::ranges::count(bins, 0.0);
    const double share = total(bins) / static_cast<double>(std::max<int64_t>(filled, 1));
    for (int64_t bin = first; bin < first + std::ssize(bins); ++bin) {
      if (clipped[bin] != 0) merged[bin] = share;
    }
  }
  smooth(clipped);
  smooth(merged);
  double sum = 0;
  for (size_t bin = 0; bin < clipped.size(); ++bin) {
    sum += clipped[bin] * std::log(clipped[bin] / merged[bin]);
  }
  return sum;
}

/// Glow's search. With fewer bins than levels there is nothing to compare, and nothing is clipped.
Interval by_divergence(const Histogram& histogram, TrialGrid grid) {
  const auto levels = static_cast<int64_t>(grid.steps);
  const Counts counts = histogram.counts;
  Interval best{histogram.low, histogram.high};
  double least = std::numeric_limits<double>::infinity();
  for (int64_t begin = 0, end = histogram.size(); end - begin >= levels;) {
    if (const double found = divergence(counts, begin, end, levels); found < least) {
      least = found;
      best = {histogram.edge(begin), histogram.edge(end)};
    }
    const double both = counts[begin] + counts[end - 1];
    const double left = counts[begin] + counts[begin + 1];
    const double right = counts[end - 1] + counts[end - 2];
    if (grid.is_symmetric || both <= std::min(left, right)) {
      ++begin, --end;
    } else if (left <= right) {
      begin += 2;
    } else {
      end -= 2;
    }
  }
  return best;
}

}  // namespace

CalibratedRange calibrate(const TensorProfile& tensor, const QuantizeOptions& options) {
  const CalibratedRange whole{std::min(tensor.min, 0.0F), std::max(tensor.max, 0.0F)};
  const Histogram seen{tensor.min, tensor.max, {tensor.histogram.begin(), tensor.histogram.end()}};
  if (options.calibration == Calibration::kMinMax || seen.size() < 2 || tensor.min == tensor.max ||
      total(seen.counts) == 0) {
    return whole;
  }

  const bool is_unsigned = options.schema == Schema::kSymmetricWithUint8 && tensor.min >= 0;
  const TrialGrid grid{options.precision == DType::kInt16 ? 65535.0 : 255.0,
                       options.schema != Schema::kAsymmetric && !is_unsigned};
  const double reach = std::max(-whole.min, whole.max);
  const Histogram spanned = grid.is_symmetric ? seen.rebinned(-reach, reach, seen.size())
                                              : seen.rebinned(whole.min, whole.max, seen.size());
  const Interval range =
      options.calibration == Calibration::kPercentile
          ? by_percentile(seen, static_cast<double>(tensor.zeros), options.percentile)
      : options.calibration == Calibration::kKl ? by_divergence(spanned, grid)
                                                : by_least_error(spanned, grid);
  return {std::clamp(static_cast<float>(range.low), whole.min, 0.0F),
          std::clamp(static_cast<float>(range.high), 0.0F, whole.max)};
}

}  // namespace kiln
