#include "kernels/targets.h"

#include "kernels/cpu/simd/instruction_set.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>

namespace kiln::cpu {

void for_each_integer_target(FunctionRef<void()> body) {
  for (const InstructionSet& set : supported_instruction_sets()) {
    SCOPED_TRACE(set.name);
    active_features() = set.features;
    body();
  }
  active_features() = default_instruction_set().features;
}

void for_each_target(FunctionRef<void()> body) {
  using enum Features;
  for_each_integer_target([&] {
    // These change only the integer kernels.
    const bool is_repeat =
        std::ranges::any_of(std::array{kNeonDot, kAvxVnni, kAvx512Vnni, kEarlyZen}, has_features);
    const bool has_bfloat16 = has_features(kNeonBf16) || has_features(kAvx512Bf16);
    if ((!is_repeat || has_bfloat16) && !has_features(kZen5)) body();
  });
}

std::vector<float> random_floats(int64_t count, uint32_t seed, float low, float high) {
  std::mt19937 generator(seed);
  std::vector<float> values(count);
  for (float& value : values) value = low + (high - low) * 0x1p-24f * (generator() >> 8);
  return values;
}

std::vector<float> as_bfloat16(std::vector<float> values) {
  for (float& value : values)
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xFFFF0000);
  return values;
}

testing::AssertionResult all_close(std::span<const float> actual, std::span<const double> expected,
                                   double absolute, double relative) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  const float* got = actual.data();
  const double* want = expected.data();
  for (size_t i = 0, count = actual.size(); i < count; ++i) {
    const bool close = std::isfinite(want[i])
                           ? std::abs(got[i] - want[i]) <= absolute + relative * std::abs(want[i])
                           : got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
    if (!close) {
      return testing::AssertionFailure()
             << "element " << i << " is " << got[i] << ", not " << want[i];
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult same_bits(std::span<const float> a, std::span<const float> b) {
  if (a.size() != b.size()) return testing::AssertionFailure() << "the sizes differ";
  const float *x = a.data(), *y = b.data();
  for (size_t i = 0, count = a.size(); i < count; ++i) {
    if (std::bit_cast<uint32_t>(x[i]) != std::bit_cast<uint32_t>(y[i])) {
      return testing::AssertionFailure() << "element " << i << " is " << x[i] << " and " << y[i];
    }
  }
  return testing::AssertionSuccess();
}

GuardedFloats::GuardedFloats(std::span<const float> contents) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t usable = round_up(contents.size_bytes(), page);
  void* start =
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  KILN_ASSERT(start != MAP_FAILED);
  pages_ = {static_cast<std::byte*>(start), usable + page};
  KILN_ASSERT(mprotect(&pages_[usable], page, PROT_NONE) == 0);
  floats_ = {reinterpret_cast<float*>(&pages_[usable]) - contents.size(), contents.size()};
  std::copy(contents.begin(), contents.end(), floats_.begin());
}

GuardedFloats::~GuardedFloats() { munmap(pages_.data(), pages_.size()); }

void expect_kernel(std::span<const double> expected, double absolute, double relative,
                   FunctionRef<void(float*, Workspace&)> kernel) {
  static ThreadPool one(1), three(3);
  const std::vector<float> unwritten(expected.size(), -12345.0f);
  for_each_target([&] {
    const GuardedFloats serial(unwritten), parallel(unwritten);
    Workspace serial_workspace(one), parallel_workspace(three);
    kernel(serial.data(), serial_workspace);
    kernel(parallel.data(), parallel_workspace);
    EXPECT_TRUE(all_close(serial.span(), expected, absolute, relative));
    EXPECT_TRUE(same_bits(serial.span(), parallel.span()));
  });
}

}  // namespace kiln::cpu
