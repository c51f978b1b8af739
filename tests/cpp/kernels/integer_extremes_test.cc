// Inputs and weights at the limits where a shortcut would saturate or overflow.

#include <gtest/gtest.h>

#include <vector>

#include "kernels/cpu/int8/conv.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/matmul.h"
#include "kernels/cpu/int8/weights.h"
#include "kernels/cpu/int8/winograd.h"
#include "kernels/cpu/simd/instruction_set.h"
#include "kernels/random_bytes.h"

namespace kiln::cpu {
namespace {

/// Packs one column, checks its sum with bytes of 255, and returns its run.
int run_of(const std::vector<int8_t>& column) {
  const int64_t k = std::ssize(column);
  std::vector<std::byte> packed(packed_integer_matrix_size(k, 1));
  pack_integer_matrix(k, 1, {column.data()}, {1, 1}, packed.data());
  const std::vector<uint8_t> a(k, 255);
  int32_t sum = 0;
  for (const int8_t weight : column) sum += 255 * weight;
  expect_exactly<int32_t>({0}, {sum}, [&](int32_t* output, Workspace& workspace) {
    integer_matmul(
        {.m = 1, .n = 1, .k = k, .a = a.data(), .packed_b = packed.data(), .epilogue = {output}},
        workspace);
  });
  return packed_part<IntegerHeader>(packed.data(), 0)->int16_steps;
}

TEST(IntegerWeights, ProveTheLongestRunThatCannotSaturate) {
  for (const int sign : {1, -1}) {
    for (int first = 0; first < 32; first += 3) {
      for (int second = first + 1; second < 32; ++second) {
        std::vector<int8_t> column(32);
        column[first] = column[second] = 64 * sign;
        EXPECT_EQ(run_of(column), kMaxInt16Steps);
        column[second] = 65 * sign;
        int int16_steps = kMaxInt16Steps;
        while (int16_steps > 0 &&
               int16_sum_index(first, int16_steps) == int16_sum_index(second, int16_steps))
          int16_steps /= 2;
        EXPECT_EQ(run_of(column), int16_steps) << first << " and " << second;
      }
    }
  }
  EXPECT_EQ(run_of({127, -128, -128, 127}), kMaxInt16Steps);
  EXPECT_EQ(run_of(std::vector<int8_t>(4096, -128)), 0);
}

TEST(IntegerWeights, AFewLargeOnesAreSummedExactly) {
  constexpr int64_t kInputs = 32, kOutputs = 80, kDepth = 3 * kInputs;
  const ConvFilter filter = {2 * kInputs, 2 * kOutputs, 2, {1, 3}};
  const std::vector<uint8_t> input(2 * kDepth, 255);
  std::vector<std::byte> packed(packed_integer_filter_size(filter));
  Dice dice(7);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<int8_t> weights(2 * kOutputs * kDepth, 1);
    for (int i = 0; i < 12; ++i) {
      const int64_t at = dice.between(0, std::ssize(weights) - 9);
      weights[at] = weights[at + (1 << dice.between(0, 3))] = dice.flip() ? 100 : -100;
    }
    pack_integer_filter(filter, {weights.data()}, {kDepth, 1, 0, kInputs}, packed.data());
    std::vector<int32_t> expected(2 * kOutputs);
    for (int64_t i = 0; i < std::ssize(weights); ++i) expected[i / kDepth] += 255 * weights[i];
    expect_exactly(std::vector<int32_t>(2 * kOutputs), expected,
                   [&](int32_t* sums, Workspace& work) {
                     integer_convolve({.filter = filter,
                                       .packed_filter = packed.data(),
                                       .input_size = filter.kernel,
                                       .input = input.data(),
                                       .input_stride = 2 * kInputs,
                                       .epilogue = {sums}},
                                      work);
                   });
  }
}

TEST(IntegerWinograd, IsExactOrDeclinesAtTheExtremes) {
  constexpr int64_t kOutputs = 48;
  constexpr Extent kIn = {14, 14}, kOut = {12, 12};
  Dice dice(10);
  // With 128 channels, a filter of all -128 can pass the range that the method recovers.
  for (const int64_t channels : {64, 128}) {
    const ConvFilter filter = {channels, kOutputs, 1, {3, 3}};
    // Every channel is alike, and each pixel and tap is at one end of its range.
    std::vector<int8_t> taps(9 * kOutputs, -128);
    for (size_t i = 9; i < taps.size(); ++i) taps[i] = dice.flip() ? 127 : -128;
    std::vector<uint8_t> image;
    for (int64_t i = 0; i < kIn.area(); ++i) {
      image.insert(image.end(), channels, i < 3 * kIn.width || dice.flip() ? 255 : 0);
    }
    std::vector<int32_t> expected(kOut.area() * kOutputs);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const int64_t corner = i / kOutputs / kOut.width * kIn.width + i / kOutputs % kOut.width;
      for (int tap = 0; tap < 9; ++tap) {
        const int64_t pixel = corner + tap / 3 * kIn.width + tap % 3;
        expected[i] += channels * image[pixel * channels] * taps[i % kOutputs * 9 + tap];
      }
    }
    std::vector<std::byte> packed(packed_integer_filter_size(filter));
    pack_integer_filter(filter, {taps.data()}, {9, 0, 3, 1}, packed.data());
    IntegerConv conv = {filter, packed.data(), 1, kIn, kOut, {0, 0}, image.data(), channels};
    expect_exactly(std::vector<int32_t>(expected.size()), expected,
                   [&](int32_t* sums, Workspace& work) {
                     if (active_features() == (Features::kSse4 | Features::kAvx2)) {
                       EXPECT_EQ(suits_integer_winograd(conv), channels == 64);
                     }
                     conv.epilogue = {.sums = sums, .output_stride = kOutputs};
                     integer_convolve(conv, work);
                   });
  }
}

TEST(IntegerDepthwise, IsExactForTheLargestSums) {
  constexpr int64_t kChannels = 16;
  for (const Extent kernel : {Extent{7, 7}, Extent{1, 300}, Extent{31, 31}}) {
    const ConvFilter filter = {kChannels, kChannels, kChannels, kernel};
    const std::vector<uint8_t> ones(kChannels * kernel.area(), 255);
    std::vector<std::byte> packed(packed_integer_filter_size(filter));
    pack_integer_filter(filter, {ones.data(), true}, oihw_strides(filter), packed.data());
    const std::vector<int32_t> expected(kChannels, 255 * 255 * kernel.area());
    expect_exactly(std::vector<int32_t>(kChannels), expected, [&](int32_t* sums, Workspace& work) {
      integer_convolve({.filter = filter,
                        .packed_filter = packed.data(),
                        .input_size = kernel,
                        .input = ones.data(),
                        .input_stride = kChannels,
                        .epilogue = {sums}},
                       work);
    });
  }
}

TEST(IntegerMatmul, SaturatesResultsBeyondTheRangeOfInt32) {
  constexpr int64_t kRows = 4, kColumns = 64;
  std::vector<int8_t> weights(kColumns, 100);
  std::vector<uint8_t> expected(kRows * kColumns, 255);
  weights[1] = -100;
  for (int64_t row = 0; row < kRows; ++row) expected[row * kColumns + 1] = 0;
  std::vector<std::byte> packed(packed_integer_matrix_size(1, kColumns));
  pack_integer_matrix(1, kColumns, {weights.data()}, {kColumns, 1}, packed.data());
  const std::vector<uint8_t> a(kRows, 255);
  expect_exactly(std::vector<uint8_t>(expected.size(), 9), expected,
                 [&](uint8_t* y, Workspace& work) {
                   integer_matmul({.m = kRows,
                                   .n = kColumns,
                                   .k = 1,
                                   .a = a.data(),
                                   .a_stride = 1,
                                   .a_scale = {1e9f},
                                   .packed_b = packed.data(),
                                   .epilogue = {.bytes = y, .output_stride = kColumns}},
                                  work);
                 });
}

}  // namespace
}  // namespace kiln::cpu
