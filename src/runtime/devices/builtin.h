#pragma once

#include <span>

#include "common/base/device_memory.h"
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

/// Such as "cuda:0". Opens it, or throws.
DeviceMemory& gpu_named(std::string_view name);
/// The memory that a partition's tensors lie in. Null for the host's.
DeviceMemory* memory_of(const Partition& partition);

/// All the entries above.
const Registry& runtime_registry();

}  // namespace kiln
