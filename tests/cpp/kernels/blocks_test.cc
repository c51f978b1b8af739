#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "kernels/amx_model.h"
#include "kernels/cpu/blocks/float_matmul.h"
#include "kernels/cpu/blocks/matmul.h"
#include "kernels/cpu/blocks/matrix_kernel.h"
#include "kernels/cpu/blocks/packing.h"
#include "kernels/cpu/blocks/quantize.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

struct OwnedBlocks {
  BlockFormat format;
  int64_t rows;
  std::vector<uint8_t> levels = std::vector<uint8_t>(rows * format.row_bytes());
  std::vector<float> scales = std::vector<float>(rows * format.blocks());
  std::vector<uint8_t> zero_points;

  double at(int64_t row, int64_t k) const {
    const int64_t bit = k * format.bits, block = row * format.blocks() + k / format.block_size;
    const int level =
        levels[row * format.row_bytes() + bit / 8] >> bit % 8 & ((1 << format.bits) - 1);
    return double{scales[block]} *
           (level - (zero_points.empty() ? format.middle() : zero_points[block]));
  }

  std::vector<uint8_t> packed(BlockPacking& packing) const {
    const BlockMatrix matrix{format, rows, levels.data(), scales.data(),
                             zero_points.empty() ? nullptr : zero_points.data()};
    packing = choose_packing(matrix);
    std::vector<uint8_t> bytes(BlockLayout(packing, format.depth).size(rows));
    pack_blocks(packing, matrix, bytes.data());
    return bytes;
  }
};

std::vector<double> rounded_by_block(std::span<const float> x, int64_t k, float limit) {
  std::vector<double> rounded;
  while (!x.empty()) {
    const size_t count = std::min<size_t>(kActivationBlock, k - rounded.size() % k);
    float scale = 0;
    for (const float value : x.first(count)) scale = std::max(scale, std::abs(value) / limit);
    for (const float value : x.first(count))
      rounded.push_back(scale == 0 ? 0 : std::nearbyint(value / scale) * double{scale});
    x = x.subspan(count);
  }
  return rounded;
}

void check_block_matmul(const OwnedBlocks& matrix, const std::vector<float>& a, int64_t limit) {
  const int64_t k = matrix.format.depth, n = matrix.rows, m = std::ssize(a) / k;
  const std::vector<float> bias = random_floats(n, 1), residual = random_floats(m * n, 2);
  const std::vector<double> rounded = rounded_by_block(a, k, limit);
  std::vector<double> expected(m * n);
  for (int64_t i = 0; i < m * n; ++i) {
    expected[i] = bias[i % n] + residual[i];
    for (int64_t j = 0; j < k; ++j) expected[i] += rounded[i / n * k + j] * matrix.at(i % n, j);
    if (std::ranges::any_of(std::span(a).subspan(i / n * k, k),
                            [](float x) { return !std::isfinite(x); }))
      expected[i] = NAN;
  }
  BlockPacking packing;
  const std::vector<uint8_t> packed = matrix.packed(packing);
  const GuardedFloats input(a);
  ThreadPool one(1), three(3);
  const BlockWeights weights{packing, packed.data(), limit};
  const auto product = [&](ThreadPool& pool, const auto&... kernel) {
    const GuardedFloats c(residual);
    Workspace workspace(pool);
    block_matmul({m, n, k, input.data(), k, nullptr, c.data(), n, {bias.data(), c.data(), n}},
                 weights, kernel..., workspace);
    return std::vector(c.span().begin(), c.span().end());
  };
  const GemmKernel matrix_kernel = BlockMatrixKernel<AmxModel>::entry({});
  for_each_integer_target([&] {
    const std::vector<float> serial = product(one);
    EXPECT_TRUE(all_close(serial, expected, 2e-4, 1e-5));
    EXPECT_TRUE(same_bits(serial, product(three)));
    // The number of rows chooses among these kernels, so they must agree to the bit.
    if (!has_features(Features::kAvx512Vnni)) return;
    EXPECT_TRUE(same_bits(serial, product(three, matrix_kernel)));
    active_features() = active_features() | Features::kZen5;
    EXPECT_TRUE(same_bits(serial, product(one)));
  });
  EXPECT_TRUE(all_close(product(one, matrix_kernel), expected, 2e-4, 1e-5));
  EXPECT_FALSE(AmxModel::is_configured);

  std::vector<float> column(k);
  unpack_column(packing, packed.data(), k, n - 1, column.data());
  for (int64_t j = 0; j < k; ++j) ASSERT_FLOAT_EQ(column[j], matrix.at(n - 1, j));
}

void check_block_matmul(const OwnedBlocks& matrix, const std::vector<float>& a) {
  for (const int64_t limit : {kByteLimit, kNibbleLimit}) check_block_matmul(matrix, a, limit);
}

void check_float_block_matmul(const OwnedBlocks& matrix, const std::vector<float>& a) {
  const int64_t k = matrix.format.depth, n = matrix.rows, m = std::ssize(a) / k;
  const std::vector<float> bias = random_floats(n, 1);
  std::vector<double> expected(m * n);
  for (int64_t i = 0; i < m * n; ++i) {
    expected[i] = bias[i % n];
    for (int64_t j = 0; j < k; ++j) expected[i] += a[i / n * k + j] * matrix.at(i % n, j);
  }
  BlockPacking packing;
  const std::vector<uint8_t> packed = matrix.packed(packing);
  const GuardedFloats input(a);
  expect_kernel(expected, 2e-4, 1e-5, [&](float* c, Workspace& workspace) {
    float_block_matmul({m, n, k, input.data(), k, nullptr, c, n, {bias.data()}}, packing,
                       packed.data(), workspace);
  });
}

TEST(BlockMatmul, MatchesPlainLoops) {
  std::minstd_rand random(1);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  for (int i = 0; i < 32; ++i) {
    OwnedBlocks matrix{{i % 2 == 0 ? 4 : 8, 32 * up_to(3), up_to(200)}, up_to(70)};
    for (uint8_t& byte : matrix.levels) byte = random();
    for (float& scale : matrix.scales)
      scale = static_cast<float>(up_to(20) - 10) / (i / 2 % 2 == 0 ? 1024 : 999);
    if (i / 4 % 2 == 0) matrix.zero_points.resize(matrix.scales.size());
    for (uint8_t& zero : matrix.zero_points) zero = random() % (1 << matrix.format.bits);
    const auto a = random_floats((i / 8 % 2 == 0 ? 1 : up_to(150)) * matrix.format.depth, i);
    check_block_matmul(matrix, a);
    check_float_block_matmul(matrix, a);
  }
}

TEST(BlockMatmul, TheLargestLevelsDoNotSaturate) {
  for (const int bits : {4, 8}) {
    OwnedBlocks matrix{{bits, 32, 64}, 16};
    std::fill_n(matrix.levels.begin(), matrix.levels.size() / 2, 255);
    std::ranges::fill(matrix.scales, 0x1p-6F);
    // Each row has its own choice of signs for the four halves of its blocks.
    std::vector<float> a(1024);
    for (size_t i = 0; i < a.size(); ++i) a[i] = (i / 64 >> i / 16 % 4) % 2 == 0 ? 1 : -1;
    check_block_matmul(matrix, a);
  }
}

TEST(BlockMatmul, OnlyTheRowOfAnInfinityOrANanIsSpoiled) {
  OwnedBlocks matrix{{4, 32, 40}, 5};
  std::ranges::fill(matrix.scales, 0.5F);
  std::vector<float> a = random_floats(800, 3);
  std::fill_n(a.begin(), 40, 0);
  a[41] = NAN, a[119] = INFINITY;
  check_block_matmul(matrix, a);
}

/// The weighted mean square of the error, as a share of the weights'.
double rounding_error(int64_t bits, float size, const std::vector<float>& guide,
                      const std::vector<float>& importance) {
  OwnedBlocks matrix{{bits, 32, std::ssize(guide)}, 300};
  const std::vector<float> weights =
      random_floats(matrix.rows * matrix.format.depth, 4, -size, size);
  ThreadPool pool(2);
  quantize_blocks({matrix.format,
                   matrix.rows,
                   weights.data(),
                   {matrix.rows, 1},
                   guide.data(),
                   matrix.levels.data(),
                   matrix.scales.data()},
                  pool);
  double error = 0, total = 0;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    error += importance[i / matrix.rows] *
             std::pow(matrix.at(i % matrix.rows, i / matrix.rows) - weights[i], 2);
    total += importance[i / matrix.rows] * std::pow(weights[i], 2);
  }
  return error / total;
}

TEST(QuantizeBlocks, DoesAsWellAsAnEvenGridAtAnySize) {
  const std::vector<float> even(70, 1);
  for (const float size : {1e-20F, 1.0F, 1e20F}) {
    EXPECT_LT(rounding_error(4, size, even, even), std::pow(15.0, -2));
    EXPECT_LT(rounding_error(8, size, even, even), std::pow(250.0, -2));
  }
}

TEST(QuantizeBlocks, SparesTheWeightsThatMatter) {
  const std::vector<float> even(64, 1);
  std::vector<float> uneven = even;
  uneven[3] = uneven[40] = 100;
  EXPECT_LT(rounding_error(4, 1, uneven, uneven), 0.6 * rounding_error(4, 1, even, uneven));
}

}  // namespace
}  // namespace kiln::cpu
