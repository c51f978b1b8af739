#pragma once

#include <cstdint>

#include "kernels/cpu/simd/instruction_set.h"

namespace kiln::cpu {

/// The registers in which an x86 processor reports its features. They mean the same whoever made
/// it, while the compiler's own detection knows only some vendors.
struct Cpuid {
  uint32_t leaf1_eax = 0;
  uint32_t leaf1_ecx = 0;
  uint32_t leaf7_ebx = 0;
  uint32_t leaf7_ecx = 0;
  uint32_t leaf7_edx = 0;
  uint32_t leaf7_1_eax = 0;
  uint32_t extended_ecx = 0;  ///< Of leaf 0x80000001.
  uint32_t xcr0 = 0;          ///< The register states that the operating system saves.
};

/// All zeros on other architectures.
Cpuid read_cpuid();

Features x86_features(const Cpuid& cpu);

}  // namespace kiln::cpu
