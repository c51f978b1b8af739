#include "kernels/cpu/simd/instruction_set.h"

#include <cstdlib>
#include <string>

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "common/base/error.h"
#include "kernels/cpu/simd/cpuid.h"

namespace kiln::cpu {
namespace {

Features processor_features() {
#ifdef __aarch64__
  const bool has_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  const bool has_bf16 = (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  return Features::kNeon | (has_dot ? Features::kNeonDot : Features::kNone) |
         (has_bf16 ? Features::kNeonBf16 : Features::kNone);
#else
  return x86_features(read_cpuid());
#endif
}

}  // namespace

std::vector<InstructionSet> supported_instruction_sets() {
  using enum Features;
  static const Features features = processor_features();
  std::vector<InstructionSet> sets = {
      {"scalar", kNone},
      {"neon", kNeon},
      {"neon-dot", kNeon | kNeonDot},
      {"neon-bf16", kNeon | kNeonDot | kNeonBf16},
      {"sse4", kSse4},
      {"avx2", kSse4 | kAvx2},
      {"avx2-zen", kSse4 | kAvx2 | kEarlyZen},
      {"avx2-vnni", kSse4 | kAvx2 | kAvxVnni},
      {"avx512", kSse4 | kAvx2 | kAvx512},
      {"avx512-vnni", kSse4 | kAvx2 | kAvx512 | kAvx512Vnni},
      {"avx512-bf16", kSse4 | kAvx2 | kAvx512 | kAvx512Vnni | kAvx512Bf16},
      {"avx512-zen5", kSse4 | kAvx2 | kAvx512 | kAvx512Vnni | kAvx512Bf16 | kZen5},
      {"amx", kSse4 | kAvx2 | kAvx512 | kAvx512Vnni | kAmxInt8},
      {"amx-bf16", kSse4 | kAvx2 | kAvx512 | kAvx512Vnni | kAvx512Bf16 | kAmxInt8 | kAmxBf16},
  };
  std::erase_if(sets, [](const InstructionSet& set) { return !has_all(features, set.features); });
  return sets;
}

InstructionSet default_instruction_set() {
  const std::vector<InstructionSet> sets = supported_instruction_sets();
  const char* wanted = std::getenv("KILN_CPU");
  if (!wanted) return sets.back();
  std::string names;
  for (const InstructionSet& set : sets) {
    if (set.name == wanted) return set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", set.name);
  }
  fail("KILN_CPU is '{}', but this processor has {}", wanted, names);
}

}  // namespace kiln::cpu
