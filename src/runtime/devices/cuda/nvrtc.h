#pragma once

#include <string>

// NVIDIA's compiler, which needs no GPU. Each function throws if it is not installed.

namespace kiln::gpu {

/// Such as "13.0".
std::string nvrtc_version();

/// Machine code for a compute capability such as 80, or PTX if NVRTC is older than the GPU. `entry`
/// names the kernel in errors.
std::string compile_cuda(const std::string& entry, const std::string& program, int capability);

}  // namespace kiln::gpu
