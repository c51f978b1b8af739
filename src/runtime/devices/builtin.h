#pragma once

#include <span>

#include "common/registry/registry.h"
#include "runtime/devices/gpu/driver.h"

// The run-time halves of Kiln's own backends. `compiler/backends/builtin.h` adds the other halves.

namespace kiln {

/// The host, with the tuned kernels ahead of the portable ones.
BackendEntry cpu_entry();
/// The host, with only the portable kernels.
BackendEntry reference_entry();

std::span<const gpu::Api* const> gpu_apis();
BackendEntry gpu_entry(const gpu::Api& api);

/// All of the above.
const Registry& runtime_registry();

}  // namespace kiln
