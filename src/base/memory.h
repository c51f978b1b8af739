#pragma once

#include <cstddef>
#include <memory>

namespace kiln {

/// Of every buffer that Kiln allocates or stores: a cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

/// Uninitialized, aligned memory. Throws `Error` if the system has none to give.
std::shared_ptr<std::byte> allocate(size_t bytes);

}  // namespace kiln
