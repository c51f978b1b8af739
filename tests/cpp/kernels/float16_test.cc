#include "kernels/cpu/simd/float16.h"

#include <cfloat>
#include <cmath>
#include <numeric>

#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

constexpr int kInfinityBits = 0x7C00, kSignBit = 0x8000;

/// As if the largest exponent were an ordinary one.
float finite_value(int bits) {
  const int exponent = bits >> 10, mantissa = bits & 1023;
  return exponent == 0 ? std::ldexp(mantissa, -24) : std::ldexp(1024 + mantissa, exponent - 25);
}

TEST(Float16, WidensEveryValue) {
  std::vector<uint16_t> x(65536 + 3);
  std::iota(x.begin(), x.end(), 0);
  std::vector<double> expected;
  for (const uint16_t bits : x) {
    const int magnitude = bits & ~kSignBit;
    const double special = magnitude == kInfinityBits ? INFINITY : NAN;
    expected.push_back((magnitude < kInfinityBits ? finite_value(magnitude) : special) *
                       (bits & kSignBit ? -1 : 1));
  }
  expect_kernel(expected, 0, 0, [&](float* y, Workspace& workspace) {
    float16_to_float32(x.data(), y, x.size(), workspace);
  });
}

TEST(Float16, RoundsAroundEveryTie) {
  std::vector<float> x;
  std::vector<uint16_t> expected;
  const auto add = [&](float value, int bits) {
    x.push_back(value), expected.push_back(bits);
    x.push_back(-value), expected.push_back(bits | kSignBit);
  };
  for (int bits = 0; bits < kInfinityBits; ++bits) {
    const float tie = (finite_value(bits) + finite_value(bits + 1)) / 2;
    add(std::nextafter(tie, 0.0f), bits);
    add(tie, bits + bits % 2);
    add(std::nextafter(tie, INFINITY), bits + 1);
  }
  add(0, 0), add(FLT_TRUE_MIN, 0), add(FLT_MAX, kInfinityBits), add(INFINITY, kInfinityBits);
  add(NAN, 0x7E00);
  ThreadPool pool(3);
  Workspace workspace(pool);
  for_each_target([&] {
    std::vector<uint16_t> y(x.size());
    float32_to_float16(x.data(), y.data(), x.size(), workspace);
    EXPECT_TRUE(y == expected);
  });
}

}  // namespace
}  // namespace kiln::cpu
