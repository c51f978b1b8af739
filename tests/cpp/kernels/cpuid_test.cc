#include "kernels/cpu/simd/cpuid.h"

#include <gmock/gmock.h>

namespace kiln::cpu {
namespace {

using testing::ElementsAre;

/// The feature words of a first-generation Zen core, which Hygon's processors share.
constexpr Cpuid kZen = {
    .leaf1_ecx = 0x7ed8320b, .leaf7_ebx = 0x209c01a9, .extended_ecx = 0x35c233ff, .xcr0 = 0x7};

TEST(Cpuid, FeatureBitsAloneChooseTheKernels) {
  EXPECT_THAT(x86_instruction_sets(kZen),
              ElementsAre(InstructionSet::kSse4, InstructionSet::kAvx2));
  EXPECT_THAT(x86_instruction_sets({}), ElementsAre());
}

TEST(Cpuid, TheSystemMustSaveTheRegisters) {
  Cpuid cpu = kZen;
  cpu.leaf7_ebx |= 0xd0030000;
  EXPECT_EQ(x86_instruction_sets(cpu).back(), InstructionSet::kAvx2);
  cpu.xcr0 = 0xe7;
  EXPECT_EQ(x86_instruction_sets(cpu).back(), InstructionSet::kAvx512);
  cpu.xcr0 = 0x3;
  EXPECT_EQ(x86_instruction_sets(cpu).back(), InstructionSet::kSse4);
}

#ifdef __x86_64__
TEST(Cpuid, FindsAllThatTheCompilerFinds) {
  const std::vector<InstructionSet> sets = x86_instruction_sets(read_cpuid());
  const auto has = [&](InstructionSet set) { return std::ranges::count(sets, set) > 0; };
  EXPECT_TRUE(has(InstructionSet::kAvx2) || !__builtin_cpu_supports("x86-64-v3"));
  EXPECT_TRUE(has(InstructionSet::kAvx512) || !__builtin_cpu_supports("x86-64-v4"));
}
#endif

}  // namespace
}  // namespace kiln::cpu
