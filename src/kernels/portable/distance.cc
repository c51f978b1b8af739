#include "common/op_defs/distance.h"

#include <algorithm>
#include <cmath>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

void distance(const Distance& op, KernelCall& call) {
  const int64_t m = call.input(0).dim(0);
  const int64_t n = call.input(1).dim(0);
  const int64_t k = call.input(0).dim(1);
  const double* a = read_as<double>(call.input(0), call);
  const double* b = read_as<double>(call.input(1), call);
  const WriteAs<double> d(call.output(0), call);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = 0;
      for (int64_t p = 0; p < k; ++p) {
        const double difference = a[i * k + p] - b[j * k + p];
        sum += op.metric == Metric::kL1 ? std::abs(difference) : difference * difference;
      }
      d[i * n + j] = op.metric == Metric::kL2 ? std::sqrt(sum) : sum;
    }
  }
}

double sign(double x) { return static_cast<double>(x > 0) - static_cast<double>(x < 0); }

void distance_grad(const DistanceGrad& op, KernelCall& call) {
  const int64_t m = call.input(1).dim(0);
  const int64_t n = call.input(2).dim(0);
  const int64_t k = call.input(1).dim(1);
  const double* g = read_as<double>(call.input(0), call);
  const double* a = read_as<double>(call.input(1), call);
  const double* b = read_as<double>(call.input(2), call);
  const double* d = op.metric == Metric::kL2 ? read_as<double>(call.input(3), call) : nullptr;
  const WriteAs<double> da(call.output(0), call);
  const WriteAs<double> db(call.output(1), call);
  std::fill_n(da.data(), m * k, 0.0);
  std::fill_n(db.data(), n * k, 0.0);
  for (int64_t pair = 0; pair < m * n; ++pair) {
    if (d && d[pair] == 0) continue;
    const double weight =
        op.metric == Metric::kSquaredL2 ? 2 * g[pair] : g[pair] / (d ? d[pair] : 1);
    const int64_t i = pair / n;
    const int64_t j = pair % n;
    for (int64_t p = 0; p < k; ++p) {
      const double difference = a[i * k + p] - b[j * k + p];
      const double term = weight * (op.metric == Metric::kL1 ? sign(difference) : difference);
      da[i * k + p] += term;
      db[j * k + p] -= term;
    }
  }
}

}  // namespace

struct DistanceKernels {
  static constexpr std::array kEntries = {kernel<Distance, distance>(),
                                          kernel<DistanceGrad, distance_grad>()};
};

KernelList distance_kernels() { return list_of<DistanceKernels>(); }

}  // namespace kiln::portable
