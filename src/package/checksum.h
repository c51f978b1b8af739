#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

/// XXH3, 64 bits, with seed 0.
uint64_t checksum(std::span<const std::byte> bytes);

}  // namespace kiln
