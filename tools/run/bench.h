#pragma once

#include <cstdint>
#include <vector>

#include "kiln/runner.h"
#include "run/layer_times.h"

namespace kiln::tool {

/// What `kiln bench` measured. Times are in seconds.
struct Benchmark {
  struct Latency {
    double min, p50, p90, p99, max, mean;
  };

  std::vector<Datum> inputs;
  int threads = 0;
  size_t runs = 0;
  Latency latency{};
  std::vector<LayerTime> layers;
  uint64_t planned_bytes = 0;
  uint64_t peak_resident_bytes = 0;
  std::vector<DeviceUsage> devices;
};

}  // namespace kiln::tool
