#include "common/base/dim.h"

#include <gtest/gtest.h>

#include <limits>
#include <random>

#include "common/base/integer.h"

namespace kiln {
namespace {

TEST(Dim, EqualPolynomialsHaveOneForm) {
  const Dim a = Dim::symbol(0, "a");
  const Dim b = Dim::symbol(1, "b");
  EXPECT_TRUE((a + b) * (a - b) == a * a - b * b);
  EXPECT_TRUE(floor_div(a * (a + b) * 12, (b + a) * 4) == a * 3);
  EXPECT_TRUE(floor_div(floor_div(a + 1, 2) + 1, 2) == floor_div(a + 3, 4));
  EXPECT_TRUE(broadcast(broadcast(a, b), a) == broadcast(b, a));
  EXPECT_TRUE(min(a, std::numeric_limits<int64_t>::max()) == a);
  EXPECT_TRUE(max(min(a, b), a) == a);
  EXPECT_EQ((b * 2 - floor_div(a, 3) - 1).text(), "2*b - floor_div(a, 3) - 1");
}

TEST(Dim, OverflowIsAnError) { EXPECT_THROW(Dim::symbol(0, "a") * kMaxSize * kMaxSize, Error); }

TEST(Dim, SimplifyingKeepsTheValueAndTheRange) {
  std::mt19937 random(1);
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int round = 0; round < 1000; ++round) {
    const Ints bound = {between(0, 9), between(0, 9), between(-9, 9)};
    std::vector<std::pair<Dim, int64_t>> known = {{Dim::symbol(0, "a"), bound[0]},
                                                  {Dim::symbol(1, "b"), bound[1]},
                                                  {Dim::symbol(2, "c", {-9, 9}), bound[2]}};
    for (int step = 0; step < 6; ++step) {
      const int64_t constant = between(-4, 6);
      known.emplace_back(constant, constant);
      const auto [x, u] = known[between(0, std::ssize(known) - 1)];
      const auto [y, v] = known[between(0, std::ssize(known) - 1)];
      switch (between(0, 6)) {
        case 0: known.emplace_back(x + y, u + v); break;
        case 1: known.emplace_back(x - y, u - v); break;
        case 2: known.emplace_back(x * y, u * v); break;
        case 3: known.emplace_back(min(x, y), std::min(u, v)); break;
        case 4: known.emplace_back(max(x, y), std::max(u, v)); break;
        case 5: known.emplace_back(if_negative(x, y, constant), u < 0 ? v : constant); break;
        default:
          if (v != 0) known.emplace_back(floor_div(x, y), floor_div(u, v));
      }
      const auto& [dim, value] = known.back();
      const Dim evaluated = dim.substitute([&](int id) { return std::optional<Dim>(bound[id]); });
      ASSERT_EQ(evaluated.constant(), value) << dim.text();
      ASSERT_TRUE(dim.range().min <= value && value <= dim.range().max) << dim.text();
      ASSERT_TRUE(u <= v || !provably_at_most(x, y)) << x.text() << " <= " << y.text();
      ASSERT_TRUE(u != v || !provably_different(x, y)) << x.text() << " != " << y.text();
    }
  }
}

}  // namespace
}  // namespace kiln
