#include "kernels/cpu/simd/cpuid.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace kiln::cpu {
namespace {

template <int... kBits>
bool has_bits(uint32_t word) {
  return (((word >> kBits) & 1) && ...);
}

constexpr int kOsXsave = 27;

}  // namespace

Cpuid read_cpuid() {
  Cpuid cpu;
#ifdef __x86_64__
  // Each query traps in a virtual machine, so the highest leaf is asked for only once.
  uint32_t a = 0, b = 0, c = 0, d = 0;
  __cpuid(0, a, b, c, d);
  const uint32_t highest_leaf = a;
  __cpuid(1, cpu.leaf1_eax, b, cpu.leaf1_ecx, d);
  __cpuid(0x80000001, a, b, cpu.extended_ecx, d);
  if (highest_leaf >= 7) {
    __cpuid_count(7, 0, a, cpu.leaf7_ebx, cpu.leaf7_ecx, cpu.leaf7_edx);
    if (a >= 1) __cpuid_count(7, 1, cpu.leaf7_1_eax, b, c, d);
  }
  if (has_bits<kOsXsave>(cpu.leaf1_ecx)) asm("xgetbv" : "=a"(cpu.xcr0), "=d"(d) : "c"(0));
#endif
  return cpu;
}

Features x86_features(const Cpuid& cpu) {
  // SSE3, SSSE3, SSE4.1, SSE4.2 and POPCNT.
  const bool sse4 = has_bits<0, 9, 19, 20, 23>(cpu.leaf1_ecx);
  // FMA, MOVBE, AVX and F16C; BMI1, AVX2 and BMI2; LZCNT; and the XMM and YMM states.
  const bool avx2 = sse4 && has_bits<12, 22, 28, 29>(cpu.leaf1_ecx) &&
                    has_bits<3, 5, 8>(cpu.leaf7_ebx) && has_bits<5>(cpu.extended_ecx) &&
                    has_bits<1, 2>(cpu.xcr0);
  // AVX-512 F, DQ, CD, BW and VL; and the mask and ZMM states.
  const bool avx512 =
      avx2 && has_bits<16, 17, 28, 30, 31>(cpu.leaf7_ebx) && has_bits<5, 6, 7>(cpu.xcr0);
  const bool avx512_vnni = avx512 && has_bits<11>(cpu.leaf7_ecx);
  // AMX-TILE and AMX-INT8; and the tile states.
  const bool amx = avx512_vnni && has_bits<24, 25>(cpu.leaf7_edx) && has_bits<17, 18>(cpu.xcr0);
  const bool avx512_bf16 = avx512 && has_bits<5>(cpu.leaf7_1_eax);
  const bool amx_bf16 = amx && has_bits<22>(cpu.leaf7_edx);

  const bool avx_vnni = avx2 && has_bits<4>(cpu.leaf7_1_eax);
  // AMD's family from Zen to Zen 2, and Hygon's.
  const uint32_t family = (cpu.leaf1_eax >> 8 & 0xf) + (cpu.leaf1_eax >> 20 & 0xff);
  const bool early_zen = avx2 && (family == 0x17 || family == 0x18);
  const bool zen5 = avx512_vnni && family == 0x1A;

  using enum Features;
  const auto bit = [](bool is_set, Features feature) { return is_set ? feature : kNone; };
  return bit(sse4, kSse4) | bit(avx2, kAvx2) | bit(avx_vnni, kAvxVnni) | bit(avx512, kAvx512) |
         bit(avx512_vnni, kAvx512Vnni) | bit(amx, kAmxInt8) | bit(early_zen, kEarlyZen) |
         bit(avx512_bf16, kAvx512Bf16) | bit(amx_bf16, kAmxBf16) | bit(zen5, kZen5);
}

}  // namespace kiln::cpu
