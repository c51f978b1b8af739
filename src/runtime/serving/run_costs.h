#pragma once

namespace kiln::serving {

/// Fits the time of recent batches to a line, seconds = fixed + rate * volume, to learn how much
/// padding is cheaper than another run. That depends on the machine as much as on the model: where
/// the weights stay in the cache, next to none is.
class RunCosts {
 public:
  void add(double volume, double seconds);

  /// The volume that takes as long as a run's fixed part. Infinite until the runs tell otherwise.
  double fixed_volume() const;

 private:
  int runs_ = 0;
  double mean_volume_ = 0;
  double mean_seconds_ = 0;
  double variance_ = 0;
  double covariance_ = 0;
};

}  // namespace kiln::serving
