#include <gtest/gtest.h>

#include <cstring>

#include "common/base/convert.h"
#include "kernels/cpu/weight_only/embedding_bag.h"
#include "kernels/cpu/weight_only/matmul.h"
#include "kernels/cpu/weight_only/packing.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

using Element = WeightOnlyFormat::Element;
using Rows = EmbeddingBag::Rows;

std::vector<uint8_t> random_levels(int64_t count, uint32_t seed, int limit) {
  const std::vector<float> values = random_floats(count, seed, 0, static_cast<float>(limit));
  return {values.begin(), values.end()};
}

void check_product(const WeightOnlyFormat& format, const WeightOnlyMatrix& matrix,
                   const std::vector<double>& weights) {
  const int64_t k = matrix.k, n = matrix.n;
  std::vector<uint8_t> packed(packed_weight_only_bytes(format, k, n));
  pack_weight_only(format, matrix, packed.data());
  for (const int64_t m : {1, 13}) {
    const std::vector<float> a = random_floats(m * k, 4);
    std::vector<double> expected(m * n);
    for (int64_t i = 0; i < m * n * k; ++i) {
      expected[i / k] += a[i / k / n * k + i % k] * weights[i % k * n + i / k % n];
    }
    expect_kernel(expected, 1e-4, 1e-5, [&](float* c, Workspace& workspace) {
      weight_only_matmul({m, n, k, a.data(), k, nullptr, c, n}, format, packed.data(), workspace);
    });
  }
}

TEST(NarrowMatmul, WidensHalves) {
  for (const DType dtype : {DType::kFloat16, DType::kBfloat16}) {
    const Tensor halves = to_tensor(random_floats(37 * 83, 1), dtype);
    check_product({dtype == DType::kFloat16 ? Element::kFloat16 : Element::kBfloat16},
                  {37, 83, halves.data()}, to_vector<double>(halves));
  }
}

TEST(NarrowMatmul, WidensBlocksOfIntegers) {
  constexpr int64_t kDepth = 37, kColumns = 83;
  for (const Element element : {Element::kByte, Element::kNibble}) {
    for (const int64_t block : {9, 16, 37}) {
      const int limit = element == Element::kByte ? 256 : 16;
      const std::vector<uint8_t> levels = random_levels(kDepth * kColumns, 1, limit);
      const std::vector<uint8_t> zero_points = random_levels(5 * kColumns, 2, limit);
      const std::vector<float> scales = random_floats(5 * kColumns, 3, -0.01F, 0.01F);
      std::vector<double> weights;
      for (int64_t i = 0; i < kDepth * kColumns; ++i) {
        const int64_t shared = i / kColumns / block * kColumns + i % kColumns;
        weights.push_back((levels[i] - zero_points[shared]) * double{scales[shared]});
      }
      check_product({element, block},
                    {kDepth, kColumns, levels.data(), scales.data(), zero_points.data()}, weights);
    }
  }
}

constexpr int64_t kTableRows = 5, kWidth = 71;

/// `values` are what the table stands for.
void check_bags(Rows form, const Tensor& table, const std::vector<double>& values) {
  const std::vector<int64_t> rows = {4, 0, -1, 4, 2, 1, 3, -1, 0, 2, 3, 1};
  // The last bag has more rows than are added at once, and the one before has just as many.
  static_assert(kBagRowsAtOnce == 4);
  const std::vector<int64_t> begins = {0, 3, 2, 3, 0};
  const std::vector<int64_t> ends = {3, 3, 6, 8, 12};
  const std::vector<float> weights = random_floats(std::ssize(rows), 5);
  std::vector<double> expected(begins.size() * kWidth);
  for (int64_t i = 0; i < std::ssize(expected); ++i) {
    for (int64_t at = begins[i / kWidth]; at < ends[i / kWidth]; ++at) {
      if (rows[at] >= 0) expected[i] += weights[at] * values[rows[at] * kWidth + i % kWidth];
    }
  }
  expect_kernel(expected, 1e-5, 1e-5, [&](float* output, Workspace& workspace) {
    embedding_bag({form, kWidth},
                  {table.dtype(), table.data(), std::ssize(rows), rows.data(), weights.data(),
                   std::ssize(begins), begins.data(), ends.data(), output},
                  workspace);
  });
}

TEST(EmbeddingBag, SumsRowsOfFloats) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBfloat16}) {
    const Tensor table = to_tensor(random_floats(kTableRows * kWidth, 1), dtype);
    check_bags(Rows::kFloats, table, to_vector<double>(table));
  }
}

TEST(EmbeddingBag, SumsRowsOfIntegers) {
  for (const Rows form : {Rows::kBytes, Rows::kNibbles}) {
    const int64_t stride = EmbeddingBag{form, kWidth}.stored_width();
    std::vector<uint8_t> bytes = random_levels(kTableRows * stride, 1, 256);
    std::vector<double> values;
    for (int64_t row = 0; row < kTableRows; ++row) {
      const std::vector<float> trailer = random_floats(2, row, -0.02F, 0.02F);
      std::memcpy(&bytes[(row + 1) * stride - 8], trailer.data(), 8);
      for (int64_t i = 0; i < kWidth; ++i) {
        const int pair = bytes[row * stride + i / 2];
        const int level = form == Rows::kBytes ? bytes[row * stride + i]
                          : i % 2              ? pair / 16
                                               : pair % 16;
        values.push_back(level * double{trailer[0]} + trailer[1]);
      }
    }
    check_bags(form, to_tensor(bytes), values);
  }
}

}  // namespace
}  // namespace kiln::cpu
