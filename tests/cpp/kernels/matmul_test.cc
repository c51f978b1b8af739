#include "kernels/cpu/gemm/matmul.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>

#include "kernels/random_epilogue.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

constexpr double kTolerance = 5e-6;

/// Matrices one after another, with gaps between rows, and perhaps stored by column.
struct RandomMatrices {
  MatrixStrides strides;
  int64_t size;
  GuardedFloats values;

  RandomMatrices(int64_t count, int64_t rows, int64_t columns, bool by_column, float bound,
                 Dice& dice)
      : strides(by_column ? MatrixStrides{1, rows + 1} : MatrixStrides{columns + 2, 1}),
        size(by_column ? span_of(columns, rows, rows + 1) : span_of(rows, columns, columns + 2)),
        values(dice.floats(count * size, bound)) {}

  const float* at(int64_t index) const { return values.data() + index * size; }
};

void append_product(int64_t m, int64_t n, int64_t k, const float* a, MatrixStrides a_strides,
                    const float* b, MatrixStrides b_strides, std::vector<double>& sums) {
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = 0;
      for (int64_t p = 0; p < k; ++p) {
        sum += double{a[i * a_strides.row + p * a_strides.column]} *
               b[p * b_strides.row + j * b_strides.column];
      }
      sums.push_back(sum);
    }
  }
}

void check_matmul(int64_t m, int64_t n, int64_t k, Dice& dice) {
  SCOPED_TRACE(fmt::format("m {}, n {}, k {}", m, n, k));
  const RandomMatrices a(1, m, k, false, 1, dice);
  const RandomMatrices b(1, k, n, dice.flip(), 1 / std::sqrt(k + 1.0f), dice);
  const GuardedFloats packed(std::vector<float>(packed_matrix_size(k, n), NAN));
  pack_matrix(k, n, b.at(0), b.strides, packed.data());
  const RandomEpilogue epilogue(m, n, dice);
  std::vector<double> sums;
  append_product(m, n, k, a.at(0), a.strides, b.at(0), b.strides, sums);
  expect_kernel(epilogue.expected(sums), kTolerance, 0, [&](float* c, Workspace& workspace) {
    matmul({m, n, k, a.at(0), a.strides.row, packed.data(), c, epilogue.output_stride(),
            epilogue.prepare(c)},
           workspace);
  });
}

TEST(Packing, FillsOutTheLastPanelWithZeros) {
  const std::vector<float> source = {1, 2, 3, 4, 5, 6};
  std::vector<float> packed(packed_matrix_size(2, 3), NAN), expected(2 * kPanelWidth);
  pack_matrix(2, 3, source.data(), {3, 1}, packed.data());
  std::copy_n(&source[0], 3, &expected[0]);
  std::copy_n(&source[3], 3, &expected[kPanelWidth]);
  EXPECT_EQ(packed, expected);
}

TEST(Matmul, MatchesOnSmallAndEmptyShapes) {
  Dice dice(1);
  for (int64_t m = 0; m <= 17; ++m) {
    for (const int64_t n : {0, 1, 7, 16, 29, 45, 64, 83}) {
      check_matmul(m, n, dice.between(0, 9), dice);
    }
  }
}

TEST(Matmul, MatchesWhenCutIntoBlocks) {
  Dice dice(2);
  for (int round = 0; round < 3; ++round) {
    check_matmul(1, dice.between(300, 500), dice.between(300, 400), dice);
    check_matmul(dice.between(2, 20), dice.between(100, 800), dice.between(100, 200), dice);
    check_matmul(dice.between(200, 700), dice.between(1, 70), dice.between(20, 60), dice);
    check_matmul(dice.between(2, 15), dice.between(20, 90), dice.between(1100, 2500), dice);
  }
  check_matmul(7, 384, 200, dice);
  check_matmul(271, 67, 1031, dice);
}

TEST(Matmul, ClampLetsNanThrough) {
  const std::vector<float> a = {NAN, 9, -9}, b = {1};
  std::vector<float> packed(packed_matrix_size(1, 1));
  pack_matrix(1, 1, b.data(), {1, 1}, packed.data());
  expect_kernel(std::vector<double>{NAN, 6, 0}, 0, 0, [&](float* c, Workspace&) {
    matmul_serial({3, 1, 1, a.data(), 1, packed.data(), c, 1, {.lo = 0, .hi = 6}});
  });
}

void check_batched(int64_t count, int64_t m, int64_t n, int64_t k, Dice& dice) {
  SCOPED_TRACE(fmt::format("{} of m {}, n {}, k {}", count, m, n, k));
  const RandomMatrices a(count, m, k, dice.flip(), 1, dice);
  const RandomMatrices b(count, k, n, dice.flip(), 1 / std::sqrt(k + 1.0f), dice);
  const RandomEpilogue epilogue(count * m, n, dice);
  std::vector<double> sums;
  for (int64_t i = 0; i < count; ++i) {
    append_product(m, n, k, a.at(i), a.strides, b.at(i), b.strides, sums);
  }
  expect_kernel(epilogue.expected(sums), kTolerance, 0, [&](float* c, Workspace& workspace) {
    const BatchedMatmul gemms = {
        count, m, n, k, a.strides, b.strides, epilogue.output_stride(), epilogue.prepare(c)};
    const auto locate = [&](int64_t i) -> BatchedMatmul::Operands {
      return {a.at(i), b.at(i), c + i * m * gemms.c_stride, gemms.epilogue.at(i * m, 0).residual};
    };
    batched_matmul(gemms, locate, workspace);
  });
}

TEST(BatchedMatmul, MatchesOnStridedOperands) {
  Dice dice(3);
  for (int round = 0; round < 30; ++round) {
    const int64_t count = dice.between(0, 4), m = dice.between(0, 9), n = dice.between(0, 40);
    check_batched(count, m, n, dice.between(0, 20), dice);
  }
  for (int round = 0; round < 3; ++round) {
    check_batched(1, 110, 70, 50, dice);
    check_batched(5, 20, 90, 60, dice);
    check_batched(2, 1, 150, 1100, dice);
  }
}

}  // namespace
}  // namespace kiln::cpu
