#include "devices/cpu/cpu_device.h"

namespace kiln {

std::unique_ptr<Device> open_device(const Partition& partition, int threads) {
  if (partition.backend == "cpu") return std::make_unique<CpuDevice>(threads, true);
  if (partition.backend == "reference") return std::make_unique<CpuDevice>(threads, false);
  fail("the package needs the backend '{}', which this Kiln lacks", partition.backend);
}

}  // namespace kiln
