#include "runtime/devices/cpu/cpu_device.h"
#include "runtime/devices/cpu/host_info.h"
#include "runtime/devices/gpu/apis.h"
#include "runtime/devices/gpu/gpu_device.h"

namespace kiln {

std::vector<DeviceInfo> find_devices() {
  std::vector<DeviceInfo> devices = gpu::find_gpus();
  devices.insert(devices.begin(), host_info());
  return devices;
}

std::unique_ptr<Device> open_device(const Partition& partition, int threads) {
  if (partition.backend == "cpu") return std::make_unique<CpuDevice>(threads, true);
  if (partition.backend == "reference") return std::make_unique<CpuDevice>(threads, false);
  if (const gpu::Api* api = gpu::find_api(partition.backend)) {
    return std::make_unique<GpuDevice>(gpu::Gpu::shared(*api, partition.placement.index));
  }
  fail("the package needs the backend '{}', which this Kiln lacks", partition.backend);
}

}  // namespace kiln
