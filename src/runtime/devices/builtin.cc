#include "runtime/devices/builtin.h"

#include <array>

#include "kernels/portable/kernels.h"
#include "runtime/devices/cpu/cpu_device.h"
#include "runtime/devices/cpu/host_info.h"
#include "runtime/devices/cpu/tuned_kernels.h"
#include "runtime/devices/cuda/cuda.h"
#include "runtime/devices/gpu/gpu_device.h"
#include "runtime/devices/opencl/opencl.h"

namespace kiln {

BackendEntry cpu_entry() {
  return {.name = "cpu",
          .hardware = kHost,
          .find_devices = [] { return std::vector{host_info()}; },
          .open_device =
              [](const Placement&, int threads) {
                return std::make_shared<CpuDevice>(
                    threads, std::vector{&cpu::tuned_kernels(), &portable::kernels()});
              }};
}

BackendEntry reference_entry() {
  return {.name = "reference",
          .alias = "interpreter",
          .hardware = kHost,
          .open_device = [](const Placement&, int threads) {
            return std::make_shared<CpuDevice>(threads, std::vector{&portable::kernels()});
          }};
}

std::span<const gpu::Api* const> gpu_apis() {
  static const std::array apis = {&gpu::cuda(), &gpu::opencl()};
  return apis;
}

BackendEntry gpu_entry(const gpu::Api& api) {
  const std::string name(api.backend);
  const auto find_devices = [&api, name] {
    std::vector<DeviceInfo> found;
    for (const gpu::Hardware& each : api.list_if_any()) {
      found.push_back({fmt::format("{}:{}", name, found.size()), name,
                       fmt::format("{} ({})", each.name, each.driver), each.memory});
    }
    return found;
  };
  return {.name = name,
          .hardware = name,
          .find_devices = find_devices,
          .open_device = [&api](const Placement& placement, int) {
            return std::make_shared<GpuDevice>(gpu::Gpu::shared(api, placement.index));
          }};
}

const Registry& runtime_registry() {
  // Never destroyed, since a runner's threads may outlive the static objects.
  static const Registry* const registry = [] {
    auto* all = new Registry{{cpu_entry(), reference_entry()}};
    for (const gpu::Api* api : gpu_apis()) all->backends.push_back(gpu_entry(*api));
    return all;
  }();
  return *registry;
}

std::vector<BackendInfo> backends() {
  std::vector<BackendInfo> all;
  for (const BackendEntry& entry : runtime_registry().backends) {
    all.push_back({entry.name, entry.is_host()});
  }
  return all;
}

}  // namespace kiln
