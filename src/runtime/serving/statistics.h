#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <exception>

#include "kiln/runner.h"

namespace kiln::serving {

/// Durations, counted in buckets that widen with their values. It takes no lock, and never grows.
class LatencyHistogram {
 public:
  void add(std::chrono::nanoseconds duration);
  uint64_t count() const;
  Latency summary() const;

 private:
  /// Each power of two has 32 buckets, so a bucket's middle is within 1/64 of all that it holds.
  static constexpr int kMantissaBits = 5;
  /// Anything longer than 2^48 ns, or three days, shares the last bucket.
  static constexpr int kValueBits = 48;
  static constexpr int kBuckets = (kValueBits - kMantissaBits + 1) << kMantissaBits;

  static int bucket_of(uint64_t value);
  static uint64_t middle_of(int bucket);

  std::array<std::atomic<uint64_t>, kBuckets> counts_{};
  std::atomic<uint64_t> total_ = 0;
  std::atomic<uint64_t> max_ = 0;
};

/// A runner's `Statistics` as they accumulate. Any thread may add to them.
struct Counters {
  /// Counts a request that ends now. `error` is null if it succeeded.
  void add(const std::exception_ptr& error, std::chrono::steady_clock::time_point arrival);
  Statistics snapshot() const;

  std::atomic<uint64_t> failed = 0;
  std::atomic<uint64_t> refused = 0;
  std::atomic<uint64_t> expired = 0;
  std::atomic<uint64_t> cancelled = 0;
  std::atomic<uint64_t> runs = 0;
  std::atomic<uint64_t> callback_errors = 0;
  /// Of the completed requests, so it counts them too.
  LatencyHistogram latency;
  LatencyHistogram queue_time;
};

}  // namespace kiln::serving
