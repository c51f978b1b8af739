#include "kernels/cpu/int8/arrays.h"

#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "kernels/cpu/int8/pool.h"
#include "kernels/random_bytes.h"

namespace kiln::cpu {
namespace {

using Bytes = std::vector<uint8_t>;

constexpr int64_t kCounts[] = {0, 1, 7, 16, 63, 64, 100, 333, 40'001};
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

float real(uint8_t byte, ActivationScale scale) { return (byte - scale.zero_point) * scale.scale; }

ActivationScale plain_scale(std::span<const float> x) {
  float lo = 0, hi = 0;
  for (const float v : x) lo = std::min(lo, v), hi = std::max(hi, v);
  const float scale = hi == lo ? 1 : (hi - lo) / 255;
  return {scale, to_byte(-lo / scale, 0)};
}

TEST(IntegerArrays, QuantizeAndDequantize) {
  Dice dice(1);
  for (const int64_t count : kCounts) {
    const ActivationScale scale = random_scale(dice, 0.01f);
    const Guarded x(dice.floats(count, 2));
    Bytes bytes(count);
    std::vector<float> floats(count);
    for (int64_t i = 0; i < count; ++i) {
      bytes[i] = to_byte(x.data()[i] / scale.scale, scale.zero_point);
      floats[i] = real(bytes[i], scale);
    }
    expect_exactly(Bytes(count), bytes, [&](uint8_t* y, Workspace& workspace) {
      quantize_bytes(x.data(), count, scale, y, workspace);
    });
    const Guarded quantized(bytes);
    expect_exactly(std::vector<float>(count), floats, [&](float* y, Workspace& workspace) {
      dequantize_bytes(quantized.data(), count, scale, y, workspace);
    });
  }
}

TEST(IntegerArrays, QuantizeRoundsTiesToEvenAndSaturates) {
  const std::vector<float> values = {0.5,   1.5,    2.5,       -0.5,       -1.5, 4e4,
                                     1e30f, -1e30f, kInfinity, -kInfinity, kNan};
  const Bytes results = {3, 5, 5, 3, 1, 255, 255, 0, 255, 0, 0};
  // Enough copies for whole groups of vectors, single ones and a partial one.
  std::vector<float> x;
  Bytes expected;
  for (int copy = 0; copy < 11; ++copy) {
    x.insert(x.end(), values.begin(), values.end());
    expected.insert(expected.end(), results.begin(), results.end());
  }
  expect_exactly(Bytes(x.size(), 9), expected, [&](uint8_t* y, Workspace& workspace) {
    quantize_bytes(x.data(), std::ssize(x), {1, 3}, y, workspace);
  });
}

TEST(IntegerArrays, QuantizeEachRowByItself) {
  constexpr int64_t kRows = 70;
  Dice dice(2);
  for (const int64_t columns : {1, 37, 384}) {
    std::vector<float> values = dice.floats(kRows * columns);
    std::fill_n(values.begin(), columns, 0.0f);
    Bytes bytes, zero_points;
    std::vector<float> scales;
    for (int64_t row = 0; row < kRows; ++row) {
      const auto x = std::span(values).subspan(row * columns, columns);
      const ActivationScale scale = plain_scale(x);
      scales.push_back(scale.scale);
      zero_points.push_back(scale.zero_point);
      for (const float v : x) bytes.push_back(to_byte(v * (1 / scale.scale), scale.zero_point));
    }
    const Guarded x(values);
    expect_exactly(Bytes(bytes.size()), bytes, [&](uint8_t* y, Workspace& workspace) {
      std::vector<float> got_scales(kRows);
      Bytes got_zero_points(kRows);
      quantize_rows(x.data(), kRows, columns, y, got_scales.data(), got_zero_points.data(),
                    workspace);
      EXPECT_EQ(got_scales, scales);
      EXPECT_EQ(got_zero_points, zero_points);
    });
  }
}

TEST(IntegerArrays, ARowThatIsNotFiniteGetsANanScale) {
  const std::vector<float> x = {1, kNan, 2, -kInfinity, 0, 255};
  expect_exactly(Bytes(6, 9), {0, 0, 0, 0, 0, 255}, [&](uint8_t* y, Workspace& workspace) {
    float scales[3];
    uint8_t zero_points[3];
    quantize_rows(x.data(), 3, 2, y, scales, zero_points, workspace);
    EXPECT_TRUE(std::isnan(scales[0]) && std::isnan(scales[1]));
    EXPECT_EQ(scales[2], 1);
  });
}

TEST(IntegerArrays, AddInPlace) {
  Dice dice(3);
  for (const int64_t count : kCounts) {
    const Bytes a = random_bytes(count, dice);
    const Guarded b(random_bytes(count, dice));
    QuantizedAddParams sum = {.count = count,
                              .a_scale = random_scale(dice, 0.01f),
                              .b = count % 3 == 0 ? nullptr : b.data(),
                              .b_scale = random_scale(dice, 0.01f),
                              .lo = dice.flip() ? -0.3f : -kInfinity,
                              .hi = dice.flip() ? 0.6f : kInfinity,
                              .y_scale = random_scale(dice, 0.02f)};
    const float unit = sum.y_scale.scale;
    Bytes expected(count);
    for (int64_t i = 0; i < count; ++i) {
      float y = real(a[i], {sum.a_scale.scale / unit, sum.a_scale.zero_point});
      if (sum.b) y += real(sum.b[i], {sum.b_scale.scale / unit, sum.b_scale.zero_point});
      expected[i] = to_byte(std::clamp(y, sum.lo / unit, sum.hi / unit), sum.y_scale.zero_point);
    }
    expect_exactly(a, expected, [&](uint8_t* y, Workspace& workspace) {
      sum.a = sum.y = y;
      quantized_add(sum, workspace);
    });
  }
}

TEST(IntegerArrays, LookUpInPlace) {
  Dice dice(4);
  const Guarded table(random_bytes(256, dice));
  for (const int64_t count : kCounts) {
    const Bytes x = random_bytes(count, dice);
    Bytes expected;
    for (const uint8_t byte : x) expected.push_back(table.data()[byte]);
    expect_exactly(x, expected, [&](uint8_t* y, Workspace& workspace) {
      look_up_bytes(y, count, table.data(), y, workspace);
    });
  }
}

PoolAxis random_axis(Dice& dice) {
  return {.input = dice.between(1, 12),
          .output = dice.between(1, 7),
          .window = dice.between(1, 3),
          .stride = dice.between(1, 2),
          .dilation = dice.between(1, 2),
          .pad_begin = dice.between(0, 2)};
}

TEST(IntegerPool, MaxMatchesPlainLoops) {
  Dice dice(5);
  for (int trial = 0; trial < 30; ++trial) {
    const PoolParams p = {2, dice.between(1, 70), random_axis(dice), random_axis(dice)};
    const PoolAxis &down = p.height, &across = p.width;
    const Guarded x(random_bytes(p.batch * down.input * across.input * p.channels, dice));
    Bytes expected(p.batch * down.output * across.output * p.channels);
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      const int64_t pixel = i / p.channels, line = pixel / across.output;
      for (int64_t tap = 0; tap < down.window * across.window; ++tap) {
        const int64_t y =
            line % down.output * down.stride - down.pad_begin + tap / across.window * down.dilation;
        const int64_t column = pixel % across.output * across.stride - across.pad_begin +
                               tap % across.window * across.dilation;
        if (y < 0 || y >= down.input || column < 0 || column >= across.input) continue;
        const int64_t cell = (line / down.output * down.input + y) * across.input + column;
        expected[i] = std::max(expected[i], x.data()[cell * p.channels + i % p.channels]);
      }
    }
    expect_exactly(Bytes(expected.size(), 9), expected, [&](uint8_t* y, Workspace& workspace) {
      max_pool_bytes(p, x.data(), y, workspace);
    });
  }
}

TEST(IntegerPool, AverageMatchesPlainLoops) {
  Dice dice(6);
  for (const auto& [pixels, channels] : {std::pair{1, 1}, {49, 300}, {1000, 21}}) {
    const ActivationScale scale = random_scale(dice, 0.01f);
    const Guarded x(random_bytes(2 * pixels * channels, dice));
    std::vector<double> expected(2 * channels);
    for (int i = 0; i < 2 * pixels * channels; ++i) {
      expected[i / channels / pixels * channels + i % channels] +=
          real(x.data()[i], scale) / pixels;
    }
    expect_kernel(expected, 1e-6, 1e-6, [&, n = pixels, c = channels](float* y, Workspace& work) {
      quantized_global_average_pool(x.data(), 2, n, c, scale, y, work);
    });
  }
}

}  // namespace
}  // namespace kiln::cpu
