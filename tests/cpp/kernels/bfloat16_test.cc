#include "kernels/cpu/simd/bfloat16.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "common/base/small_float.h"
#include "kernels/amx_model.h"
#include "kernels/cpu/bfloat16/matrix_kernel.h"
#include "kernels/cpu/gemm/block_multiplier.h"
#include "kernels/cpu/gemm/matmul.h"
#include "kernels/random_epilogue.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

constexpr double kPairTolerance = 5e-6;

using Bfloat16Codec = SmallFloatCodec<kBfloat16Format, float>;

float to_bfloat16(float x) { return Bfloat16Codec::decode(Bfloat16Codec::encode(x, false)); }

float half_of(Pair pair, int64_t index) {
  return Bfloat16Codec::decode(std::bit_cast<uint32_t>(pair) >> (index % 2 * 16) & 0xFFFF);
}

/// Operands that bfloat16 cannot hold, and the exact product of their rounded values.
struct PairedProblem {
  int64_t m, n, k;
  GuardedFloats a, packed;
  std::vector<double> sums;

  PairedProblem(int64_t m, int64_t n, int64_t k, Dice& dice)
      : m(m),
        n(n),
        k(k),
        a(dice.floats(m * k)),
        packed(std::vector<float>(packed_matrix_size(pair_count(k), n), NAN)),
        sums(m * n) {
    std::vector<float> b = dice.floats(k * n, 1 / std::sqrt(k + 1.0f));
    pack_paired_matrix(k, n, b.data(), {n, 1}, packed.data());
    for (float& weight : b) weight = to_bfloat16(weight);
    for (int64_t i = 0; i < m * k; ++i) {
      const double factor = to_bfloat16(a.data()[i]);
      double* row = &sums[i / k * n];
      const float* weights = &b[i % k * n];
      for (int64_t j = 0; j < n; ++j) row[j] += factor * weights[j];
    }
  }

  std::vector<Pair> paired_a() const {
    std::vector<Pair> pairs(m * pair_count(k));
    round_to_pairs(m, k, a.data(), k, pairs.data(), pair_count(k));
    return pairs;
  }
};

void check_paired(int64_t m, int64_t n, int64_t k, Dice& dice) {
  SCOPED_TRACE(fmt::format("m {}, n {}, k {}", m, n, k));
  const PairedProblem p(m, n, k, dice);
  const RandomEpilogue epilogue(m, n, dice);
  const GuardedFloats pairs(p.paired_a());
  const bool is_paired = dice.flip();
  expect_kernel(epilogue.expected(p.sums), kPairTolerance, 0, [&](float* c, Workspace& workspace) {
    matmul({m, n, k, is_paired ? pairs.data() : p.a.data(), is_paired ? pair_count(k) : k,
            p.packed.data(), c, epilogue.output_stride(), epilogue.prepare(c), true, is_paired},
           workspace);
  });
}

TEST(Bfloat16, RoundsToTheNearestWithTiesToEven) {
  std::vector<float> values = {1 + 0x1p-8f,
                               1 + 0x3p-8f,
                               1 + 0x1.01p-8f,
                               -0.0f,
                               FLT_MAX,
                               -INFINITY,
                               NAN,
                               std::bit_cast<float>(0x7FFFFFFF),
                               std::bit_cast<float>(0xFF800001)};
  for (const float value : random_floats(90, 1, -1e9f, 1e9f)) values.push_back(value);
  for_each_target([&] {
    for (const int64_t count : {1, 16, 17, 32, 33, 99}) {
      const GuardedFloats from(std::span<const float>(values).first(count));
      const GuardedFloats to(std::vector<float>(pair_count(count), NAN));
      round_to_pairs(1, count, from.data(), count, to.data(), pair_count(count));
      std::vector<float> found;
      std::vector<double> expected(2 * pair_count(count));
      for (int64_t i = 0; i < 2 * pair_count(count); ++i)
        found.push_back(half_of(to.data()[i / 2], i));
      std::transform(values.begin(), values.begin() + count, expected.begin(), to_bfloat16);
      EXPECT_TRUE(all_close(found, expected, 0));
    }
  });
}

TEST(Bfloat16, PackingPairsTheRowsOfAPanel) {
  const std::vector<float> source = {1, 2, 3, 4, 5, 6};
  std::vector<Pair> packed(packed_matrix_size(2, 2), NAN);
  pack_paired_matrix(3, 2, source.data(), {2, 1}, packed.data());
  std::vector<float> found, expected(4 * kPanelWidth);
  for (int64_t i = 0; i < 4 * kPanelWidth; ++i) found.push_back(half_of(packed[i / 2], i));
  std::ranges::copy(std::array{1, 3, 2, 4}, &expected[0]);
  std::ranges::copy(std::array{5, 0, 6, 0}, &expected[2 * kPanelWidth]);
  EXPECT_EQ(found, expected);
}

TEST(Bfloat16, MatmulsMatch) {
  Dice dice(1);
  for (int64_t m = 0; m <= 17; ++m) {
    for (const int64_t n : {1, 16, 45, 83}) check_paired(m, n, dice.between(1, 40), dice);
  }
  check_paired(1, 411, 333, dice);
  check_paired(19, 700, 151, dice);
  check_paired(601, 33, 57, dice);
  check_paired(9, 50, 3301, dice);
}

TEST(Bfloat16, ARoundedResultIsTheRoundingOfTheFloatOne) {
  Dice dice(2);
  ThreadPool pool(3);
  Workspace workspace(pool);
  for (const auto [m, n, k] : {std::array{1, 402, 300}, {5, 6, 7}, {250, 330, 20}, {7, 34, 1700}}) {
    const PairedProblem p(m, n, k, dice);
    const std::vector<float> bias = dice.floats(n);
    for_each_target([&, m = m, n = n, k = k] {
      std::vector<float> floats(m * n), expected(m * n / 2);
      const GuardedFloats pairs(expected);
      Matmul gemm = {m,
                     n,
                     k,
                     p.a.data(),
                     k,
                     p.packed.data(),
                     floats.data(),
                     n,
                     {.bias = bias.data(), .lo = -0.5f},
                     true};
      matmul(gemm, workspace);
      round_to_pairs(m, n, floats.data(), n, expected.data(), n / 2);
      gemm.c = pairs.data(), gemm.c_stride = n / 2, gemm.c_is_paired = true;
      matmul(gemm, workspace);
      EXPECT_TRUE(same_bits(pairs.span(), expected));
    });
  }
}

TEST(Bfloat16, TheMatrixKernelMatchesOnAModelOfAmx) {
  const GemmKernel kernel = MatrixKernel<AmxModel>::entry();
  Dice dice(3);
  ThreadPool pool(1);
  // The last number is how many segments a row is read in, through a table, as a convolution's is.
  for (const auto [m, n, k, segments] : {std::array{4, 1, 32, 1},
                                         {16, 16, 33, 1},
                                         {17, 17, 64, 2},
                                         {33, 70, 90, 9},
                                         {70, 33, 6, 3},
                                         {270, 18, 40, 1},
                                         {5, 20, 1700, 1},
                                         {5, 20, 1800, 9}}) {
    SCOPED_TRACE(fmt::format("m {}, n {}, k {}", m, n, k));
    const PairedProblem p(m, n, k, dice);
    const RandomEpilogue epilogue(m, n, dice);
    const GuardedFloats a(p.paired_a());
    const std::vector<double> expected = epilogue.expected(p.sums);
    const GuardedFloats c(std::vector<float>(expected.size()));
    const Epilogue finish = epilogue.prepare(c.data());
    const int64_t depth = pair_count(k);
    std::vector<const Pair*> table;
    for (int64_t i = 0; i < segments * m; ++i)
      table.push_back(a.data() + i % m * depth + i / m * (depth / segments));

    Workspace workspace(pool);
    const BlockGrid grid = kernel.split({m, n, depth}, 3);
    const BlockMultiplier multiplier(
        kernel, {{grid.row_split.largest(), grid.column_split.largest(), depth}}, workspace);
    for (int64_t block = 0; block < grid.count(); ++block) {
      const IndexRange rows = grid.rows(block), columns = grid.columns(block);
      multiplier.multiply({.rows = rows.size(),
                           .columns = columns.size(),
                           .a = {.stride = m,
                                 .indirection = &table[rows.begin],
                                 .segments = segments,
                                 .depth = depth / segments},
                           .packed_b = p.packed.data() + columns.begin * depth,
                           .c = c.data() + rows.begin * epilogue.output_stride() + columns.begin,
                           .c_stride = epilogue.output_stride(),
                           .epilogue = finish.at(rows.begin, columns.begin)},
                          0);
    }
    EXPECT_TRUE(all_close(c.span(), expected, kPairTolerance));
    EXPECT_FALSE(AmxModel::is_configured);
  }
}

}  // namespace
}  // namespace kiln::cpu
