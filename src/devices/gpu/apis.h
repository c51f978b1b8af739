#pragma once

#include <array>

#include "devices/cuda/cuda.h"
#include "devices/opencl/opencl.h"

namespace kiln::gpu {

inline std::array<const Api*, 2> apis() { return {&cuda(), &opencl()}; }

/// Null if the backend is not a GPU's.
inline const Api* find_api(std::string_view backend) {
  for (const Api* api : apis()) {
    if (api->backend == backend) return api;
  }
  return nullptr;
}

}  // namespace kiln::gpu
