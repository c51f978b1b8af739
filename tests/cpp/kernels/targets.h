#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <vector>

#include "common/base/function_ref.h"
#include "common/base/workspace.h"

namespace kiln::cpu {

/// Runs `body` once with each instruction set that the build and the processor share.
void for_each_integer_target(FunctionRef<void()> body);
/// Leaves out those that add only integer products.
void for_each_target(FunctionRef<void()> body);

/// Uniform in [low, high), and the same on every platform.
std::vector<float> random_floats(int64_t count, uint32_t seed, float low = -1, float high = 1);

/// Cuts off the bits that bfloat16 lacks, so that a kernel's rounding loses nothing.
std::vector<float> as_bfloat16(std::vector<float> values);

/// Whether each element is within `absolute + relative * |expected|`. NaN and infinities must
/// match.
testing::AssertionResult all_close(std::span<const float> actual, std::span<const double> expected,
                                   double absolute, double relative = 0);

testing::AssertionResult same_bits(std::span<const float> a, std::span<const float> b);

/// Floats that end at an unreadable page, so that an access past the end crashes the test.
class GuardedFloats {
 public:
  explicit GuardedFloats(std::span<const float> contents);
  ~GuardedFloats();
  GuardedFloats(const GuardedFloats&) = delete;
  GuardedFloats& operator=(const GuardedFloats&) = delete;

  float* data() const { return floats_.data(); }
  std::span<float> span() const { return floats_; }

 private:
  std::span<std::byte> pages_;
  std::span<float> floats_;
};

/// On each target, has `kernel` fill a guarded output, which must be close to `expected` and have
/// the same bits on one thread as on three.
void expect_kernel(std::span<const double> expected, double absolute, double relative,
                   FunctionRef<void(float* output, Workspace& workspace)> kernel);

}  // namespace kiln::cpu
