#include "kernels/cpu/nn/elementwise.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

using Shape = std::vector<int64_t>;
using Step = ElementwiseProgram::Step;

Step step(UnaryFn fn, int a) { return {static_cast<uint8_t>(fn), a}; }
Step step(BinaryFn fn, int a, int b) { return {static_cast<uint8_t>(fn), a, b}; }

const std::vector<float> kSpecialValues = {
    NAN,  INFINITY, -INFINITY, 0.0f, -0.0f, FLT_MAX, -FLT_MAX, 1e-42f,    1,          -1,
    0.5f, 2.5f,     -1.5f,     2,    88.7f, 88.8f,   -103.0f,  8388609.f, 0.49999997f};

/// Every magnitude, a dense sample of the range where functions bend, and the special values.
std::vector<float> arguments() {
  std::vector<float> x = random_floats(20000, 1, -7, 7);
  for (const float wide : random_floats(3000, 2, -110, 110)) x.push_back(wide);
  for (uint64_t bits = 0; bits < 1ull << 32; bits += 1000003) {
    x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  x.insert(x.end(), kSpecialValues.begin(), kSpecialValues.end());
  return x;
}

void expect_function(UnaryFn fn, double (*reference)(double), double ulps, double absolute = 0) {
  SCOPED_TRACE(static_cast<int>(fn));
  static const std::vector<float> x = arguments();
  std::vector<double> expected;
  for (const float value : x) {
    const double y = reference(value);
    expected.push_back(std::abs(y) > FLT_MAX ? y * INFINITY : y);
  }
  const ElementwiseProgram program = {1, {}, {step(fn, 0)}};
  for_each_target([&] {
    std::vector<float> y = x;
    apply_in_place(program, y.data(), 1, y.size(), y.size());
    EXPECT_TRUE(all_close(y, expected, absolute + 2 * FLT_TRUE_MIN, ulps * FLT_EPSILON));
  });
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
/// x * gate, which tends to zero as x falls.
double gated(double x, double gate) { return gate == 0 ? 0 : x * gate; }

TEST(Elementwise, TranscendentalsAreAccurate) {
  expect_function(UnaryFn::kExp, std::exp, 2);
  expect_function(UnaryFn::kLog, std::log, 2);
  expect_function(UnaryFn::kTanh, std::tanh, 2);
  expect_function(UnaryFn::kExpm1, std::expm1, 3);
  expect_function(UnaryFn::kSin, std::sin, 3);
  expect_function(UnaryFn::kCos, std::cos, 3);
  expect_function(UnaryFn::kErf, std::erf, 3);
  expect_function(UnaryFn::kSigmoid, sigmoid, 3, FLT_MIN);
  expect_function(UnaryFn::kSilu, [](double x) { return gated(x, sigmoid(x)); }, 3, 1e-36);
  expect_function(
      UnaryFn::kSoftplus,
      [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }, 3, 2e-38);
  expect_function(
      UnaryFn::kGelu, [](double x) { return gated(x, std::erfc(-x / std::numbers::sqrt2) / 2); }, 1,
      1.2e-7);
  expect_function(
      UnaryFn::kGeluTanh,
      [](double x) {
        return gated(x, sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
      },
      2, 5e-8);
}

TEST(Elementwise, OtherUnaryFunctions) {
  expect_function(UnaryFn::kNeg, [](double x) { return -x; }, 0);
  expect_function(UnaryFn::kAbs, std::fabs, 0);
  expect_function(UnaryFn::kSign, [](double x) { return x > 0 ? 1 : x < 0 ? -1 : x; }, 0);
  expect_function(UnaryFn::kFloor, std::floor, 0);
  expect_function(UnaryFn::kCeil, std::ceil, 0);
  expect_function(UnaryFn::kRound, std::nearbyint, 0);
  expect_function(UnaryFn::kSqrt, std::sqrt, 0.5);
  expect_function(
      UnaryFn::kHardSwish, [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }, 2, 2e-7);
  const std::pair<UnaryFn, double (*)(double)> from_libm[] = {
      {UnaryFn::kTan, std::tan},     {UnaryFn::kAsin, std::asin},   {UnaryFn::kAcos, std::acos},
      {UnaryFn::kAtan, std::atan},   {UnaryFn::kSinh, std::sinh},   {UnaryFn::kCosh, std::cosh},
      {UnaryFn::kAsinh, std::asinh}, {UnaryFn::kAcosh, std::acosh}, {UnaryFn::kAtanh, std::atanh}};
  for (const auto& [fn, reference] : from_libm) expect_function(fn, reference, 3);
}

TEST(Elementwise, BinaryFunctionsOfSpecialValues) {
  const std::pair<BinaryFn, float (*)(float, float)> cases[] = {
      {BinaryFn::kAdd, [](float a, float b) { return a + b; }},
      {BinaryFn::kSub, [](float a, float b) { return a - b; }},
      {BinaryFn::kMul, [](float a, float b) { return a * b; }},
      {BinaryFn::kDiv, [](float a, float b) { return a / b; }},
      {BinaryFn::kPow, std::pow},
      {BinaryFn::kMax, [](float a, float b) { return std::isnan(b) ? b : std::max(a, b); }},
      {BinaryFn::kMin, [](float a, float b) { return std::isnan(b) ? b : std::min(a, b); }},
      {BinaryFn::kLeakyRelu, [](float a, float b) { return a < 0 ? a * b : a; }}};
  const int64_t n = kSpecialValues.size();
  const Shape column = {n, 1}, row = {n}, shape = {n, n};
  const ElementwiseInput inputs[] = {{kSpecialValues.data(), column}, {kSpecialValues.data(), row}};
  for (const auto& [fn, reference] : cases) {
    SCOPED_TRACE(static_cast<int>(fn));
    std::vector<double> expected;
    for (const float a : kSpecialValues) {
      for (const float b : kSpecialValues) expected.push_back(reference(a, b));
    }
    const ElementwiseProgram program = {2, {}, {step(fn, 0, 1)}};
    expect_kernel(expected, 0, FLT_EPSILON, [&](float* y, Workspace& workspace) {
      elementwise(program, inputs, y, shape, workspace);
    });
  }
}

TEST(Elementwise, PowersAreAccurateAndExactWhereTheyCanBe) {
  std::vector<float> bases = arguments(), exponents = random_floats(std::ssize(bases), 3, -9, 9);
  const auto expect_powers = [&](double ulps) {
    std::vector<double> expected;
    for (size_t i = 0; i < bases.size(); ++i) {
      const double power = std::pow(double{bases[i]}, double{exponents[i]});
      expected.push_back(std::abs(power) > FLT_MAX ? power * INFINITY : power);
    }
    const Shape shape = {std::ssize(bases)};
    const ElementwiseInput inputs[] = {{bases.data(), shape}, {exponents.data(), shape}};
    expect_kernel(expected, ulps * FLT_TRUE_MIN, ulps * FLT_EPSILON,
                  [&](float* y, Workspace& workspace) {
                    elementwise({2, {}, {step(BinaryFn::kPow, 0, 1)}}, inputs, y, shape, workspace);
                  });
  };
  expect_powers(1);
  bases = {2, 2, 3, 10, 7, 81, 0.25f, 1, 255};
  exponents = {3, -20, 15, 7, 1, 0.5f, -1.5f, 1e30f, 3};
  expect_powers(0);
}

int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

int64_t broadcast_index(int64_t index, const Shape& shape, const Shape& own) {
  int64_t result = 0, stride = 1;
  for (size_t back = 1; back <= own.size(); ++back) {
    const int64_t size = shape[shape.size() - back], own_size = own[own.size() - back];
    result += index % size % own_size * stride;
    index /= size, stride *= own_size;
  }
  return result;
}

TEST(Elementwise, Broadcasts) {
  struct Case {
    Shape a, b, output;
  };
  const Case cases[] = {{{}, {}, {}},
                        {{1}, {}, {3, 7}},
                        {{0, 3}, {3}, {0, 3}},
                        {{20011}, {20011}, {20011}},
                        {{}, {1, 1300}, {1, 1300}},
                        {{7001, 3}, {3}, {7001, 3}},
                        {{700, 24}, {700, 1}, {700, 24}},
                        {{31, 1}, {31, 601}, {31, 601}},
                        {{131}, {150, 131}, {150, 131}},
                        {{3, 17, 19, 24}, {3, 1, 1, 24}, {3, 17, 19, 24}},
                        {{5, 1, 30, 1, 7}, {4, 1, 6, 7}, {5, 4, 30, 6, 7}}};
  // (a - tanh(b)) / 3 + b
  const ElementwiseProgram program = {2,
                                      {3},
                                      {step(UnaryFn::kTanh, 1), step(BinaryFn::kSub, 0, 3),
                                       step(BinaryFn::kDiv, 4, 2), step(BinaryFn::kAdd, 5, 1)}};
  for (const Case& c : cases) {
    SCOPED_TRACE(testing::PrintToString(c.output));
    const GuardedFloats a(random_floats(element_count(c.a), 1));
    const GuardedFloats b(random_floats(element_count(c.b), 2));
    std::vector<double> expected(element_count(c.output));
    for (size_t i = 0; i < expected.size(); ++i) {
      const double right = b.data()[broadcast_index(i, c.output, c.b)];
      expected[i] = (a.data()[broadcast_index(i, c.output, c.a)] - std::tanh(right)) / 3 + right;
    }
    expect_kernel(expected, 3e-7, 0, [&](float* y, Workspace& workspace) {
      const bool in_place = c.a == c.output;
      if (in_place) std::copy_n(a.data(), expected.size(), y);
      const ElementwiseInput inputs[] = {{in_place ? y : a.data(), c.a}, {b.data(), c.b}};
      elementwise(program, inputs, y, c.output, workspace);
    });
  }
}

TEST(Elementwise, InPlaceBlockMatchesSingleElementsAndSparesTheGaps) {
  const ElementwiseProgram programs[] = {
      {1, {}, {step(UnaryFn::kGelu, 0)}},
      {1,
       {2},
       {step(UnaryFn::kSigmoid, 0), step(BinaryFn::kMul, 0, 2), step(BinaryFn::kSub, 1, 3)}}};
  for_each_target([&] {
    for (const ElementwiseProgram& program : programs) {
      for (const int64_t columns : {1, 23, 64, 600}) {
        const int64_t rows = 25, stride = columns + columns % 3;
        std::vector<float> expected = random_floats((rows - 1) * stride + columns, 3, -4, 4);
        const GuardedFloats block(expected);
        apply_in_place(program, block.data(), rows, columns, stride);
        for (size_t i = 0; i < expected.size(); ++i) {
          if (i % stride < columns) apply_in_place(program, &expected[i], 1, 1, 1);
        }
        EXPECT_TRUE(same_bits(block.span(), expected));
      }
    }
  });
}

}  // namespace
}  // namespace kiln::cpu
