#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace kiln::cpu {

/// The last three add only integer matmuls to an earlier set.
enum class InstructionSet : uint8_t {
  kScalar,
  kNeon,
  kSse4,
  kAvx2,
  kAvx512,
  kAvx2Vnni,
  kAvx512Vnni,
  kAmx,
};

/// The set whose kernels `set` uses for all but integer matmuls.
constexpr InstructionSet base_of(InstructionSet set) {
  using enum InstructionSet;
  return set == kAvx2Vnni ? kAvx2 : std::min(set, kAvx512);
}

std::string_view name_of(InstructionSet set);

/// Those that this processor has, from the slowest to the fastest.
std::vector<InstructionSet> supported_instruction_sets();

/// The fastest, unless the environment variable KILN_CPU names another that the processor has.
InstructionSet default_instruction_set();

/// What the tuned kernels use. Only tests change it.
inline std::atomic<InstructionSet>& active_instruction_set() {
  static std::atomic<InstructionSet> active = default_instruction_set();
  return active;
}

/// The active set's version of a function, or the baseline where the build has none.
template <class Function>
Function* choose_version(Function* baseline, std::type_identity_t<Function*> neon,
                         std::type_identity_t<Function*> sse4, std::type_identity_t<Function*> avx2,
                         std::type_identity_t<Function*> avx512) {
  Function* const versions[] = {baseline, neon, sse4, avx2, avx512};
  const InstructionSet set = base_of(active_instruction_set().load(std::memory_order_relaxed));
  Function* chosen = versions[static_cast<int>(set)];
  return chosen ? chosen : baseline;
}

}  // namespace kiln::cpu
