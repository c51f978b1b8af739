#include "kernels/cpu/nn/copy.h"

#include <cmath>
#include <cstddef>

#include "common/base/convert.h"
#include "kernels/cpu/nn/cast.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

TEST(Copy, TakesAnyStrides) {
  for (const auto& [rows, columns] : {std::pair{1, 20001}, {700, 32}, {3, 5}}) {
    for (const int64_t step : {1, 2, 3, 0, -1}) {
      const int64_t row_size = (columns - 1) * std::abs(step) + 1;
      const GuardedFloats x(random_floats(rows * row_size, 1));
      const float* corner = x.data() + (step < 0 ? row_size - 1 : 0);
      std::vector<double> expected;
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < columns; ++i) expected.push_back(corner[row * row_size + i * step]);
      }
      expect_kernel(expected, 0, 0, [&](float* y, Workspace& workspace) {
        copy_matrix(rows, columns, corner, {row_size, step}, y, columns, workspace);
      });
    }
  }
}

void expect_portable_result(DType from, const void* x, DType to, int64_t count) {
  ThreadPool threads(3);
  Workspace workspace(threads);
  std::vector<std::byte> expected(count * element_size(to));
  std::vector<std::byte> actual(expected.size());
  convert_elements(from, x, to, expected.data(), count);
  cast(from, x, to, actual.data(), count, workspace);
  EXPECT_TRUE(actual == expected) << dtype_name(from) << " to " << dtype_name(to);
}

TEST(Cast, MatchesThePortableConversion) {
  using enum DType;
  std::vector<float> x = random_floats(40001, 1, -7e4, 7e4);
  const int64_t count = std::ssize(x);
  for (const DType from : {kInt8, kUint8, kInt32}) {
    expect_portable_result(from, x.data(), kFloat32, count);
  }
  expect_portable_result(kFloat32, x.data(), kFloat16, count);
  for (const float misfit : {0.0f, 0x1p31f, -3e9f, 1e30f, -INFINITY, NAN}) {
    x[5] = misfit;
    expect_portable_result(kFloat32, x.data(), kInt32, count);
  }
}

}  // namespace
}  // namespace kiln::cpu
