#include "kernels/cpu/distance/distance.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/distance/loops.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

constexpr Metric kMetrics[] = {Metric::kL1, Metric::kL2, Metric::kSquaredL2};

/// Checks both kernels against sums in double.
void expect_distances(Metric metric, int64_t k, const std::vector<float>& a,
                      const std::vector<float>& b, int64_t m, int64_t n) {
  SCOPED_TRACE(testing::Message() << "metric " << static_cast<int>(metric) << ", " << m << " x "
                                  << n << " x " << k);
  const std::vector<float> g = random_floats(m * n, 3);
  std::vector<double> d(m * n), gradients((m + n) * k);
  for (int64_t pair = 0; pair < m * n; ++pair) {
    const int64_t i = pair / n, j = pair % n;
    const auto difference = [&](int64_t p) { return double{a[i * k + p]} - b[j * k + p]; };
    for (int64_t p = 0; p < k; ++p) {
      d[pair] += metric == Metric::kL1 ? std::abs(difference(p)) : difference(p) * difference(p);
    }
    if (metric == Metric::kL2) d[pair] = std::sqrt(d[pair]);
    for (int64_t p = 0; p < k; ++p) {
      if (difference(p) == 0) continue;
      const double slope = metric == Metric::kL1   ? std::copysign(1.0, difference(p))
                           : metric == Metric::kL2 ? difference(p) / d[pair]
                                                   : 2 * difference(p);
      gradients[i * k + p] += g[pair] * slope;
      gradients[(m + j) * k + p] -= g[pair] * slope;
    }
  }

  const GuardedFloats guarded_a(a), guarded_b(b), guarded_g(g);
  const GuardedFloats guarded_d(std::vector<float>(d.begin(), d.end()));
  const RowPairs pairs{metric, m, n, k, guarded_a.data(), guarded_b.data()};
  expect_kernel(d, 0, metric == Metric::kSquaredL2 ? 4e-6 : 2e-6,
                [&](float* y, Workspace& workspace) { distances(pairs, y, workspace); });
  double largest = 0;
  for (const double element : gradients) largest = std::max(largest, std::abs(element));
  expect_kernel(gradients, 2e-6 * largest, 0, [&](float* y, Workspace& workspace) {
    distance_gradients(pairs, {guarded_g.data(), guarded_d.data(), y, y + m * k}, workspace);
  });
}

TEST(Distance, MatchesSumsInDouble) {
  const int64_t shapes[][3] = {{0, 3, 4},    {3, 0, 4},      {3, 4, 0},      {1, 1, 1},
                               {1, 700, 77}, {300, 2, 33},   {9, 17, 3},     {21, 50, 300},
                               {73, 99, 37}, {145, 270, 32}, {17, 1600, 35}, {800, 19, 40}};
  for (const auto& [m, n, k] : shapes) {
    for (const Metric metric : kMetrics) {
      expect_distances(metric, k, random_floats(m * k, 1), random_floats(n * k, 2), m, n);
    }
  }
}

TEST(Distance, CutsBothSidesIntoParts) {
  const int64_t m = 770, n = 3080, k = 1;
  expect_distances(Metric::kL1, k, random_floats(m * k, 1), random_floats(n * k, 2), m, n);
}

TEST(Distance, TiesAndEqualRowsAddNothing) {
  const int64_t m = 20, n = 37, k = 45;
  std::vector<float> a = random_floats(m * k, 1, -2, 2), b = random_floats(n * k, 2, -2, 2);
  // Rounding leaves both zeros among the ties.
  for (float& x : a) x = std::round(x);
  for (float& x : b) x = std::round(x);
  std::copy_n(a.begin(), 5 * k, b.begin() + 30 * k);
  for (const Metric metric : kMetrics) expect_distances(metric, k, a, b, m, n);
}

/// No one center suits these, and some pairs lie on either side of the limit for near ones.
TEST(Distance, KeepsItsAccuracyInClustersFarFromTheOrigin) {
  const int64_t m = 40, n = 90, k = 200, clusters = 3;
  const std::vector<float> centers = random_floats(clusters * k, 4, 1000, 2000);
  const auto scattered = [&](int64_t rows, uint32_t seed) {
    std::vector<float> x = random_floats(rows * k, seed);
    for (int64_t i = 0; i < rows * k; ++i) {
      const auto spread = static_cast<float>(std::pow(2.0, i / k % 20 - 10));
      x[i] = centers[i % (clusters * k)] + x[i] * spread;
    }
    return x;
  };
  for (const Metric metric : kMetrics) {
    expect_distances(metric, k, scattered(m, 1), scattered(n, 2), m, n);
  }
}

/// Large enough, and near enough to the origin, for L1 to be a sum of maxima.
TEST(Distance, AFewNearPairsAmongFarOnesKeepTheirAccuracy) {
  const int64_t m = 65, n = 83;
  for (const int64_t k : {64, 300}) {
    std::vector<float> a = random_floats(m * k, 1), b = random_floats(n * k, 2);
    // These rows of b lie from a's at every distance, up to and past the limit for near pairs.
    for (int64_t i = 0; i < 20 * k; ++i) {
      b[i] = a[i] + b[i] * static_cast<float>(std::pow(1.5, i / k - 17));
    }
    ASSERT_TRUE(distance_loops().suits_maxima({Metric::kL1, m, n, k, a.data(), b.data()}));
    expect_distances(Metric::kL1, k, a, b, m, n);
  }
}

TEST(Distance, L1OfIntegersIsExactBesideRowsThatAreNotFinite) {
  const int64_t m = 64, n = 70, k = 75;
  std::vector<float> a = random_floats(m * k, 1, -99, 99), b = random_floats(n * k, 2, -99, 99);
  for (float& x : a) x = std::round(x);
  for (float& x : b) x = std::round(x);
  a[k] = NAN, a[3 * k] = -INFINITY, b[k + 1] = NAN, b[3 * k] = -INFINITY, b[5 * k + 2] = INFINITY;
  std::vector<double> expected(m * n);
  for (int64_t i = 0; i < m * n * k; ++i) {
    expected[i / k] += std::abs(a[i / k / n * k + i % k] - b[i % (n * k)]);
  }
  const RowPairs pairs{Metric::kL1, m, n, k, a.data(), b.data()};
  ASSERT_TRUE(distance_loops().suits_maxima(pairs));
  expect_kernel(expected, 0, 0, [&](float* d, Workspace& work) { distances(pairs, d, work); });
}

TEST(Distance, ARowThatIsNotFiniteSpoilsOnlyItsOwnDistances) {
  const int64_t m = 16, n = 16, k = 32;
  std::vector<float> a(m * k, 1), b(n * k, 3);
  b[0] = NAN, b[k + 1] = INFINITY;
  std::vector<double> expected(m * n, std::sqrt(4.0 * k));
  for (int64_t i = 0; i < m; ++i) expected[i * n] = NAN, expected[i * n + 1] = INFINITY;
  expect_kernel(expected, 0, 1e-6, [&](float* d, Workspace& workspace) {
    distances({Metric::kL2, m, n, k, a.data(), b.data()}, d, workspace);
  });
}

}  // namespace
}  // namespace kiln::cpu
