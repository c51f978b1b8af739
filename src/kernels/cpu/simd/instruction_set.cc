#include "kernels/cpu/simd/instruction_set.h"

#include <array>
#include <cstdlib>
#include <string>

#include "common/base/error.h"
#include "kernels/cpu/simd/cpuid.h"

namespace kiln::cpu {

std::string_view name_of(InstructionSet set) {
  static constexpr std::array kNames = {"scalar", "neon",      "sse4",        "avx2",
                                        "avx512", "avx2-vnni", "avx512-vnni", "amx"};
  return kNames.at(static_cast<size_t>(set));
}

std::vector<InstructionSet> supported_instruction_sets() {
  std::vector sets = {InstructionSet::kScalar};
  static const Cpuid cpu = read_cpuid();
  for (const InstructionSet set : x86_instruction_sets(cpu)) sets.push_back(set);
#ifdef __aarch64__
  sets.push_back(InstructionSet::kNeon);
#endif
  return sets;
}

InstructionSet default_instruction_set() {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  const char* wanted = std::getenv("KILN_CPU");
  if (!wanted) return sets.back();
  std::string names;
  for (const InstructionSet set : sets) {
    if (name_of(set) == wanted) return set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name_of(set));
  }
  fail("KILN_CPU is '{}', but this processor has {}", wanted, names);
}

}  // namespace kiln::cpu
