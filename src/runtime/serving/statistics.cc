#include "runtime/serving/statistics.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace kiln::serving {

int LatencyHistogram::bucket_of(uint64_t value) {
  const int shift = std::max(0, static_cast<int>(std::bit_width(value)) - kMantissaBits - 1);
  return std::min((shift << kMantissaBits) + static_cast<int>(value >> shift), kBuckets - 1);
}

uint64_t LatencyHistogram::middle_of(int bucket) {
  const int shift = std::max(0, (bucket >> kMantissaBits) - 1);
  const uint64_t leading_bits = bucket - (shift << kMantissaBits);
  return (leading_bits << shift) + (uint64_t{1} << shift) / 2;
}

void LatencyHistogram::add(std::chrono::nanoseconds duration) {
  const uint64_t value = std::max<int64_t>(duration.count(), 0);
  for (uint64_t max = max_; max < value && !max_.compare_exchange_weak(max, value);) {
  }
  total_ += value;
  ++counts_[bucket_of(value)];
}

uint64_t LatencyHistogram::count() const {
  return std::accumulate(counts_.begin(), counts_.end(), uint64_t{0});
}

Latency LatencyHistogram::summary() const {
  using std::chrono::nanoseconds;
  std::array<uint64_t, kBuckets> running;
  uint64_t count = 0;
  for (int bucket = 0; bucket < kBuckets; ++bucket) running[bucket] = count += counts_[bucket];
  if (count == 0) return {};

  const uint64_t max = max_;
  const auto percentile = [&](uint64_t percent) {
    const uint64_t rank = (count * percent + 99) / 100;
    const auto bucket = std::ranges::lower_bound(running, rank) - running.begin();
    return nanoseconds(std::min(middle_of(static_cast<int>(bucket)), max));
  };
  return {.mean = nanoseconds(total_ / count),
          .p50 = percentile(50),
          .p90 = percentile(90),
          .p99 = percentile(99),
          .max = nanoseconds(max)};
}

void Counters::add(const std::exception_ptr& error, std::chrono::steady_clock::time_point arrival) {
  if (!error) return latency.add(std::chrono::steady_clock::now() - arrival);
  try {
    std::rethrow_exception(error);
  } catch (const QueueFull&) {
    ++refused;
  } catch (const DeadlineExceeded&) {
    ++expired;
  } catch (const Cancelled&) {
    ++cancelled;
  } catch (...) {
    ++failed;
  }
}

Statistics Counters::snapshot() const {
  return {.completed = latency.count(),
          .failed = failed,
          .refused = refused,
          .expired = expired,
          .cancelled = cancelled,
          .runs = runs,
          .callback_errors = callback_errors,
          .latency = latency.summary(),
          .queue_time = queue_time.summary()};
}

}  // namespace kiln::serving
