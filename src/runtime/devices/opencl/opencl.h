#pragma once

#include "runtime/devices/gpu/driver.h"

namespace kiln::gpu {

/// OpenCL 1.2 or later, through the system's loader. GPUs are listed before other devices.
const Api& opencl();

}  // namespace kiln::gpu
