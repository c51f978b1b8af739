#include "runtime/devices/gpu/apis.h"

#include <array>

#include "runtime/devices/cuda/cuda.h"
#include "runtime/devices/opencl/opencl.h"

namespace kiln::gpu {
namespace {

std::array<const Api*, 2> apis() { return {&cuda(), &opencl()}; }

}  // namespace

const Api* find_api(std::string_view backend) {
  for (const Api* api : apis()) {
    if (api->backend == backend) return api;
  }
  return nullptr;
}

std::vector<DeviceInfo> find_gpus() {
  std::vector<DeviceInfo> found;
  for (const Api* api : apis()) {
    int index = 0;
    for (const Hardware& each : api->list_if_any()) {
      found.push_back({fmt::format("{}:{}", api->backend, index++), std::string(api->backend),
                       fmt::format("{} ({})", each.name, each.driver), each.memory});
    }
  }
  return found;
}

}  // namespace kiln::gpu
