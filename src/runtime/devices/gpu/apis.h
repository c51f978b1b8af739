#pragma once

#include <string_view>
#include <vector>

#include "kiln/device_manager.h"
#include "runtime/devices/gpu/driver.h"

namespace kiln::gpu {

/// Null if the backend is not a GPU's.
const Api* find_api(std::string_view backend);

/// The devices of each API that works here, named as "cuda:0" is.
std::vector<DeviceInfo> find_gpus();

}  // namespace kiln::gpu
