#pragma once

#include "runtime/devices/gpu/driver.h"

namespace kiln::gpu {

/// NVIDIA's driver API, with NVRTC as the compiler.
const Api& cuda();

}  // namespace kiln::gpu
