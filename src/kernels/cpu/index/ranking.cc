#include "kernels/cpu/index/ranking.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace kiln::cpu {

void sort_ranked(std::span<Ranked> entries, Ranked* spare) {
  // Below this, clearing and summing the counts takes longer than comparing (Zen 2).
  constexpr size_t kLeastForRadix = 64;
  if (entries.size() < kLeastForRadix) return std::sort(entries.begin(), entries.end());

  // A stable radix sort by the value alone, a byte at a time, which ends where it began.
  constexpr int kDigits = 4;
  const auto digit_of = [](Ranked entry, int digit) { return entry >> (32 + 8 * digit) & 0xFF; };
  std::array<std::array<uint32_t, 256>, kDigits> places = {};
  for (const Ranked entry : entries) {
    for (int digit = 0; digit < kDigits; ++digit) ++places[digit][digit_of(entry, digit)];
  }
  Ranked* from = entries.data();
  for (int digit = 0; digit < kDigits; ++digit, std::swap(from, spare)) {
    std::array<uint32_t, 256>& next = places[digit];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (const Ranked entry : std::span(from, entries.size()))
      spare[next[digit_of(entry, digit)]++] = entry;
  }
}

}  // namespace kiln::cpu
