#pragma once

#include <cstdint>
#include <string>

namespace kiln::gpu {

/// A device, as its driver describes it. A figure that the driver does not give is 0.
struct Hardware {
  std::string name;
  /// The driver and its compiler, with their versions.
  std::string driver;
  uint64_t memory = 0;
  uint64_t cache = 0;
  /// In float32 operations and in bytes per second, estimated from the clock rates.
  double peak_compute = 0;
  double bandwidth = 0;
};

}  // namespace kiln::gpu
