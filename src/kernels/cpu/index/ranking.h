#pragma once

#include <bit>
#include <cstdint>
#include <span>

namespace kiln::cpu {

/// A float and its index as one integer. Ascending order puts the best first, and equal ones in
/// the order of their indices. NaN counts as the largest.
using Ranked = uint64_t;

/// The most elements that can be ranked together.
inline constexpr int64_t kMaxRanked = UINT32_MAX;

inline Ranked ranked(float value, int64_t index, bool largest) {
  // Adding zero makes -0 equal to 0.
  const auto bits = std::bit_cast<uint32_t>(value + 0.0f);
  const uint32_t flip = static_cast<uint32_t>(static_cast<int32_t>(bits) >> 31) | 0x80000000U;
  const uint32_t ascending = value != value ? UINT32_MAX : bits ^ flip;
  return Ranked{largest ? ~ascending : ascending} << 32 | static_cast<uint32_t>(index);
}

inline int64_t index_of(Ranked entry) { return static_cast<uint32_t>(entry); }

/// Sorts entries whose indices ascend. `spare` has room for as many.
void sort_ranked(std::span<Ranked> entries, Ranked* spare);

}  // namespace kiln::cpu
