#include "runtime/serving/run_costs.h"

#include <algorithm>
#include <limits>

namespace kiln::serving {
namespace {

constexpr int kMinFittedRuns = 16;
/// Past this many runs, older ones fade.
constexpr int kRememberedRuns = 256;
/// Volumes that spread less than this share of their mean give no slope to trust.
constexpr double kMinSpread = 0.1;

}  // namespace

void RunCosts::add(double volume, double seconds) {
  runs_ = std::min(runs_ + 1, kRememberedRuns);
  const double weight = 1.0 / runs_;
  const double extra_volume = volume - mean_volume_, extra_seconds = seconds - mean_seconds_;
  mean_volume_ += weight * extra_volume;
  mean_seconds_ += weight * extra_seconds;
  variance_ = (1 - weight) * (variance_ + weight * extra_volume * extra_volume);
  covariance_ = (1 - weight) * (covariance_ + weight * extra_volume * extra_seconds);
}

double RunCosts::fixed_volume() const {
  const double least_spread = kMinSpread * mean_volume_;
  if (runs_ < kMinFittedRuns || variance_ <= least_spread * least_spread || covariance_ <= 0) {
    return std::numeric_limits<double>::infinity();
  }
  return std::max(0.0, mean_seconds_ * variance_ / covariance_ - mean_volume_);
}

}  // namespace kiln::serving
