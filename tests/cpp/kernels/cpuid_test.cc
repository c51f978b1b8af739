#include "kernels/cpu/simd/cpuid.h"

#include <gtest/gtest.h>

namespace kiln::cpu {
namespace {

using enum Features;

/// The feature words of a first-generation Zen core, which Hygon's processors share.
constexpr Cpuid kZen = {
    .leaf1_ecx = 0x7ed8320b, .leaf7_ebx = 0x209c01a9, .extended_ecx = 0x35c233ff, .xcr0 = 0x7};

TEST(Cpuid, FeatureBitsAloneChooseTheKernels) {
  EXPECT_EQ(x86_features(kZen), kSse4 | kAvx2);
  EXPECT_EQ(x86_features({}), kNone);
}

TEST(Cpuid, TheFamilyTellsOfAnEarlyZen) {
  Cpuid cpu = kZen;
  cpu.leaf1_eax = 0x00830f10;  // Zen 2
  EXPECT_EQ(x86_features(cpu), kSse4 | kAvx2 | kEarlyZen);
  cpu.leaf1_eax = 0x00a00f11;  // Zen 3
  EXPECT_EQ(x86_features(cpu), kSse4 | kAvx2);
}

TEST(Cpuid, TheFamilyTellsOfAZen5WithItsInstructions) {
  Cpuid cpu = kZen;
  cpu.leaf1_eax = 0x00b00f21;
  EXPECT_EQ(x86_features(cpu), kSse4 | kAvx2);
  cpu.leaf7_ebx |= 0xd0030000, cpu.leaf7_ecx = 1 << 11, cpu.xcr0 = 0xe7;
  EXPECT_EQ(x86_features(cpu), kSse4 | kAvx2 | kAvx512 | kAvx512Vnni | kZen5);
}

TEST(Cpuid, TheSystemMustSaveTheRegisters) {
  Cpuid cpu = kZen;
  cpu.leaf7_ebx |= 0xd0030000;
  EXPECT_EQ(x86_features(cpu), kSse4 | kAvx2);
  cpu.xcr0 = 0xe7;
  EXPECT_EQ(x86_features(cpu), kSse4 | kAvx2 | kAvx512);
  cpu.xcr0 = 0x3;
  EXPECT_EQ(x86_features(cpu), kSse4);
}

TEST(Cpuid, FindsTheBfloat16Instructions) {
  Cpuid cpu = kZen;
  cpu.leaf7_ebx |= 0xd0030000, cpu.leaf7_ecx = 1 << 11, cpu.leaf7_1_eax = 1 << 5, cpu.xcr0 = 0xe7;
  cpu.leaf7_edx = 1 << 22 | 1 << 24 | 1 << 25;
  const Features vectors = kSse4 | kAvx2 | kAvx512 | kAvx512Vnni | kAvx512Bf16;
  EXPECT_EQ(x86_features(cpu), vectors);
  cpu.xcr0 |= 0x60000;
  EXPECT_EQ(x86_features(cpu), vectors | kAmxInt8 | kAmxBf16);
}

#ifdef __x86_64__
TEST(Cpuid, FindsAllThatTheCompilerFinds) {
  const Features found = x86_features(read_cpuid());
  EXPECT_TRUE(has_all(found, kAvx2) || !__builtin_cpu_supports("x86-64-v3"));
  EXPECT_TRUE(has_all(found, kAvx512) || !__builtin_cpu_supports("x86-64-v4"));
}
#endif

}  // namespace
}  // namespace kiln::cpu
