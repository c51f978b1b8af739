#include "common/op_defs/linear.h"

#include <algorithm>

#include "kernels/portable/numeric.h"
#include "kernels/portable/scalar.h"
#include "kernels/portable/strided.h"

namespace kiln::portable {
namespace {

/// Results are computed in blocks, so that the sums stay in the first cache and each element of
/// `b` that is fetched serves several rows.
constexpr int64_t kBlockRows = 16;
constexpr int64_t kBlockColumns = 64;

/// [m, k] times [k, n].
template <class T>
void multiply(const T* a, const T* b, T* out, int64_t m, int64_t k, int64_t n) {
  using Sum = Accumulator<T>;
  for (int64_t left = 0; left < n; left += kBlockColumns) {
    const int64_t width = std::min(kBlockColumns, n - left);
    for (int64_t top = 0; top < m; top += kBlockRows) {
      const int64_t height = std::min(kBlockRows, m - top);
      Sum sums[kBlockRows][kBlockColumns];
      for (int64_t i = 0; i < height; ++i) std::fill_n(sums[i], width, 0);
      for (int64_t p = 0; p < k; ++p) {
        Sum row[kBlockColumns];
        std::copy_n(b + p * n + left, width, row);
        for (int64_t i = 0; i < height; ++i) {
          const Sum factor = a[(top + i) * k + p];
          // Compilers vectorize the loop whose length they know.
          if (width == kBlockColumns) {
            for (int64_t j = 0; j < kBlockColumns; ++j) sums[i][j] += factor * row[j];
          } else {
            for (int64_t j = 0; j < width; ++j) sums[i][j] += factor * row[j];
          }
        }
      }
      for (int64_t i = 0; i < height; ++i) std::copy_n(sums[i], width, out + (top + i) * n + left);
    }
  }
}

IntsView batch_shape(const TensorView& matrices) {
  return matrices.shape.first(matrices.rank() - 2);
}

void matmul(const MatMul&, KernelCall& call) {
  const TensorView a = call.input(0);
  const TensorView b = call.input(1);
  const TensorView y = call.output(0);
  const int64_t m = a.dim(-2);
  const int64_t k = a.dim(-1);
  const int64_t n = b.dim(-1);
  const LoopNest batches = broadcast_loops(batch_shape(y), batch_shape(a), batch_shape(b));
  with_arithmetic_type(a.dtype, [&]<class T> {
    const T* left = read_as<T>(a, call);
    const T* right = read_as<T>(b, call);
    const WriteAs<T> out(y, call);
    batches.for_each([&](const LoopNest::Offsets& at) {
      multiply(left + at[1] * m * k, right + at[2] * k * n, &out[at[0] * m * n], m, k, n);
    });
  });
}

}  // namespace

struct LinearKernels {
  static constexpr std::array kEntries = {kernel<MatMul, matmul>()};
};

KernelList linear_kernels() { return list_of<LinearKernels>(); }

}  // namespace kiln::portable
