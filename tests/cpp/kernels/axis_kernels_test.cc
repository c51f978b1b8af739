// Softmax, norms and reductions: the kernels that work along one axis.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/nn/norm.h"
#include "kernels/cpu/nn/reduce.h"
#include "kernels/cpu/nn/softmax.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

using Line = std::vector<double>;

const AxisView kViews[] = {{1, 1, 1},   {0, 5, 1},    {3, 0, 1},   {2, 0, 5},     {9001, 2, 1},
                           {300, 3, 1}, {37, 7, 1},   {5, 10, 1},  {131, 197, 1}, {2, 9001, 1},
                           {3, 5, 2},   {2, 301, 35}, {1, 49, 531}};

std::string describe(const AxisView& view) {
  return fmt::format("[{}, {}, {}]", view.outer, view.length, view.inner);
}

std::vector<float> random_view(const AxisView& view, float low, float high) {
  return random_floats(view.outer * view.length * view.inner, 1, low, high);
}

/// Replaces each line along the middle axis with the `length` elements that `fn` makes of it.
Line map_lines(const AxisView& view, const float* x, int64_t length,
               FunctionRef<Line(const Line&)> fn) {
  Line y(view.outer * length * view.inner), line(view.length);
  for (int64_t outer = 0; outer < view.outer; ++outer) {
    for (int64_t inner = 0; inner < view.inner; ++inner) {
      for (int64_t i = 0; i < view.length; ++i) {
        line[i] = x[(outer * view.length + i) * view.inner + inner];
      }
      const Line result = fn(line);
      for (int64_t i = 0; i < length; ++i) y[(outer * length + i) * view.inner + inner] = result[i];
    }
  }
  return y;
}

double sum(const Line& line) { return std::accumulate(line.begin(), line.end(), 0.0); }

double greatest(const Line& line, double sign = 1) {
  double peak = -INFINITY;
  for (const double x : line) peak = std::isnan(x) ? x : std::max(peak, sign * x);
  return sign * peak;
}

void expect_softmax(const AxisView& view, const std::vector<float>& values) {
  SCOPED_TRACE(describe(view));
  const GuardedFloats x(values);
  Line expected = map_lines(view, x.data(), view.length, [](Line line) {
    const double peak = greatest(line);
    double total = 0;
    for (const double value : line) total += std::exp(value - peak);
    for (double& value : line) value = value - peak - std::log(total);
    return line;
  });
  expect_kernel(expected, 1e-6, 2e-7,
                [&](float* y, Workspace& workspace) { log_softmax(view, x.data(), y, workspace); });
  for (double& value : expected) value = std::exp(value);
  expect_kernel(expected, 1e-37, 2e-6, [&](float* y, Workspace& workspace) {
    std::copy_n(x.data(), values.size(), y);
    softmax(view, y, y, workspace);
  });
}

void expect_reductions(const AxisView& view, const std::vector<float>& values) {
  SCOPED_TRACE(describe(view));
  const GuardedFloats x(values);
  const auto check = [&](Reduction reduction, double relative, double (*fn)(const Line&)) {
    const Line expected =
        map_lines(view, x.data(), 1, [&](const Line& line) { return Line{fn(line)}; });
    expect_kernel(expected, 0, relative, [&](float* y, Workspace& workspace) {
      reduce(reduction, view, x.data(), y, workspace);
    });
  };
  check(Reduction::kSum, 4e-7, sum);
  check(Reduction::kMean, 4e-7, [](const Line& line) { return sum(line) / line.size(); });
  check(Reduction::kMax, 0, [](const Line& line) { return greatest(line); });
  check(Reduction::kMin, 0, [](const Line& line) { return greatest(line, -1); });
}

TEST(Softmax, MatchesTheFormula) {
  for (const AxisView& view : kViews) expect_softmax(view, random_view(view, -210, -190));
}

TEST(Reduce, MatchesTheFormula) {
  for (const AxisView& view : kViews) expect_reductions(view, random_view(view, -3, -1));
}

TEST(Reduce, LongSumsStayAccurate) {
  const std::vector<float> x(1 << 21, 0.1f);
  for (const int64_t inner : {1, 2}) {
    const AxisView view = {1, (1 << 21) / inner, inner};
    expect_kernel(Line(inner, 0.1f), 0, 1e-6, [&](float* y, Workspace& workspace) {
      reduce(Reduction::kMean, view, x.data(), y, workspace);
    });
  }
}

TEST(AxisKernels, SpecialValues) {
  for (const AxisView& view : {AxisView{17, 3, 1}, AxisView{5, 83, 1}, AxisView{5, 9, 3}}) {
    std::vector<float> x = random_view(view, 1, 2);
    const int64_t plane = view.length * view.inner;
    std::fill_n(x.begin(), plane, -INFINITY);
    x[plane] = x[3 * plane - 1] = NAN;
    x[3 * plane + 1] = INFINITY;
    x[4 * plane + 1] = -INFINITY;
    expect_softmax(view, x);
    expect_reductions(view, x);
  }
}

/// With `options` bit 0 for a gain and bit 1 for a bias, runs `kernel` in place.
void expect_norm(const AxisView& view, int64_t channels, bool center, int options,
                 FunctionRef<void(const NormParams&, float*, Workspace&)> kernel) {
  SCOPED_TRACE(describe(view));
  // With this mean, a variance taken as E[x^2] - E[x]^2 would be wrong in the third digit.
  const std::vector<float> x = random_view(view, 99, 101);
  const GuardedFloats gain(random_floats(channels, 2)), bias(random_floats(channels, 3));
  const NormParams params = {0.1f, options & 1 ? gain.data() : nullptr,
                             options & 2 ? bias.data() : nullptr};
  Line expected = map_lines(view, x.data(), view.length, [&](Line line) {
    const double mean = center ? sum(line) / line.size() : 0;
    double variance = 0;
    for (const double value : line) variance += (value - mean) * (value - mean) / line.size();
    for (double& value : line) value = (value - mean) / std::sqrt(variance + params.epsilon);
    return line;
  });
  for (size_t i = 0; i < expected.size(); ++i) {
    if (params.gain) expected[i] *= params.gain[i % channels];
    if (params.bias) expected[i] += params.bias[i % channels];
  }
  expect_kernel(expected, center ? 6e-5 : 1e-6, 0, [&](float* y, Workspace& workspace) {
    std::copy(x.begin(), x.end(), y);
    kernel(params, y, workspace);
  });
}

TEST(Norm, MatchesTheFormula) {
  int options = 0;
  for (const AxisView& view : kViews) {
    ++options;
    expect_norm(view, view.inner, true, options, [&](auto& params, float* y, Workspace& workspace) {
      group_norm(params, view, 1, y, y, workspace);
    });
    if (view.inner != 1) continue;
    for (const bool center : {true, false}) {
      expect_norm(view, view.length, center, options + center,
                  [&](auto& params, float* y, Workspace& workspace) {
                    (center ? layer_norm : rms_norm)(params, view.outer, view.length, y, y,
                                                     workspace);
                  });
    }
  }
}

}  // namespace
}  // namespace kiln::cpu
