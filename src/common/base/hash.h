#pragma once

#include <cstdint>

namespace kiln {

/// Folds `value` into a running hash. The same on every platform, so it may decide an order.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15 + 1;
  hash = (hash ^ (hash >> 31)) * 0xD6E8FEB86659FD93;
  return hash ^ (hash >> 29);
}

}  // namespace kiln
