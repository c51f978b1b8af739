#include "devices/gpu/apis.h"

#include <array>
#include <charconv>

#include "devices/cuda/cuda.h"
#include "devices/opencl/opencl.h"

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

int index_in_name(const Api& api, std::string_view name, int otherwise) {
  if (!name.starts_with(fmt::format("{}:", api.backend))) return otherwise;
  name.remove_prefix(api.backend.size() + 1);
  int index = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), index);
  return error == std::errc() && end == name.data() + name.size() ? index : otherwise;
}

}  // namespace kiln::gpu
