#include "common/op_defs/math.h"

#include <algorithm>
#include <cmath>

#include "kernels/portable/numeric.h"
#include "kernels/portable/scalar.h"

namespace kiln::portable {
namespace {

void cumulative(const Cumulative& op, KernelCall& call) {
  const TensorView x = call.input(0);
  const int64_t size = x.dim(op.axis);
  const int64_t width = x.size_between(op.axis + 1, x.rank());
  with_arithmetic_type(x.dtype, [&]<class T> {
    const T* in = read_as<T>(x, call);
    const WriteAs<T> out(call.output(0), call);
    auto* totals = call.workspace().scratch<Accumulator<T>>(width);
    for (int64_t block = 0; block < x.size; block += size * width) {
      std::fill_n(totals, width, op.product ? 1 : 0);
      for (int64_t step = 0; step < size; ++step) {
        const int64_t row = block + (op.reverse ? size - 1 - step : step) * width;
        for (int64_t i = 0; i < width; ++i) {
          const auto before = totals[i];
          totals[i] = op.product ? before * in[row + i] : before + in[row + i];
          out[row + i] = static_cast<T>(op.exclusive ? before : totals[i]);
        }
      }
    }
  });
}

/// Gaussian elimination with partial pivoting, on `n` rows of `width`. It makes the first `n`
/// columns upper triangular, but for the zeros that it does not write, and returns their
/// determinant.
double eliminate(double* matrix, int64_t n, int64_t width) {
  double result = 1;
  for (int64_t column = 0; column < n; ++column) {
    double* top = matrix + column * width;
    double* pivot = top;
    for (int64_t i = column + 1; i < n; ++i) {
      double* row = matrix + i * width;
      if (std::abs(row[column]) > std::abs(pivot[column]) || std::isnan(row[column])) pivot = row;
    }
    if (pivot != top) {
      std::swap_ranges(top, top + width, pivot);
      result = -result;
    }
    result *= top[column];
    if (top[column] == 0) continue;
    for (int64_t i = column + 1; i < n; ++i) {
      double* row = matrix + i * width;
      const double factor = row[column] / top[column];
      for (int64_t j = column + 1; j < width; ++j) row[j] -= factor * top[j];
    }
  }
  return result;
}

void determinant(const Determinant&, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  const int64_t n = x.dim(-1);
  auto* matrices = call.workspace().scratch<double>(x.size);
  convert_elements(x.dtype, x.data, DType::kFloat64, matrices, x.size);
  const WriteAs<double> out(y, call);
  for (int64_t i = 0; i < y.size; ++i) out[i] = eliminate(matrices + i * n * n, n, n);
}

void invert(const MatrixInverse&, KernelCall& call) {
  const TensorView x = call.input(0);
  const int64_t n = x.dim(-1);
  const double* in = read_as<double>(x, call);
  const WriteAs<double> out(call.output(0), call);
  // Each matrix, with the identity beside it.
  auto* system = call.workspace().scratch<double>(2 * n * n);
  for (int64_t first = 0; first < x.size; first += n * n) {
    for (int64_t i = 0; i < n; ++i) {
      std::copy_n(in + first + i * n, n, system + 2 * i * n);
      for (int64_t j = 0; j < n; ++j) system[(2 * i + 1) * n + j] = i == j ? 1 : 0;
    }
    eliminate(system, n, 2 * n);
    double* inverse = out.data() + first;
    for (int64_t i = n - 1; i >= 0; --i) {
      double* row = system + 2 * i * n;
      for (int64_t below = i + 1; below < n; ++below) {
        for (int64_t j = 0; j < n; ++j) row[n + j] -= row[below] * inverse[below * n + j];
      }
      for (int64_t j = 0; j < n; ++j) inverse[i * n + j] = row[n + j] / row[i];
    }
  }
}

void bit_cast(const BitCast& op, KernelCall& call) {
  const TensorView x = call.input(0);
  // A conversion between equal types copies the bits.
  const DType from = op.to == DType::kBool ? DType::kUint8 : op.to;
  convert_elements(from, x.data, op.to, call.output(0).data, x.size);
}

}  // namespace

struct MathKernels {
  static constexpr std::array kEntries = {
      kernel<Cumulative, cumulative>(), kernel<Determinant, determinant>(),
      kernel<MatrixInverse, invert>(), kernel<BitCast, bit_cast>()};
};

KernelList math_kernels() { return list_of<MathKernels>(); }

}  // namespace kiln::portable
