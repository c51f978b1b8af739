#include "kernels/cpu/instruction_set.h"

#include <array>
#include <cstdlib>
#include <string>

#include "base/error.h"

namespace kiln::cpu {

std::string_view name_of(InstructionSet set) {
  static constexpr std::array kNames = {"scalar", "neon",      "sse4",        "avx2",
                                        "avx512", "avx2-vnni", "avx512-vnni", "amx"};
  return kNames.at(static_cast<size_t>(set));
}

std::vector<InstructionSet> supported_instruction_sets() {
  std::vector sets = {InstructionSet::kScalar};
#if defined(__x86_64__)
  const auto add_if = [&](InstructionSet set, bool is_supported) {
    if (is_supported) sets.push_back(set);
    return is_supported;
  };
  add_if(InstructionSet::kSse4, __builtin_cpu_supports("x86-64-v2"));
  if (add_if(InstructionSet::kAvx2, __builtin_cpu_supports("x86-64-v3"))) {
    add_if(InstructionSet::kAvx2Vnni, __builtin_cpu_supports("avxvnni"));
  }
  if (add_if(InstructionSet::kAvx512, __builtin_cpu_supports("x86-64-v4")) &&
      add_if(InstructionSet::kAvx512Vnni, __builtin_cpu_supports("avx512vnni"))) {
    add_if(InstructionSet::kAmx, __builtin_cpu_supports("amx-int8"));
  }
#elif defined(__aarch64__)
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
