#include <gtest/gtest.h>

#include "common/base/convert.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"
#include "compiler/passes/fold.h"

// ONNX has only one layout, so the other is compared with it here. Constants this small fold as
// their nodes are added, which runs the portable kernels.

namespace kiln {
namespace {

class PortableWindowTest : public testing::TestWithParam<DType> {
 protected:
  Value pattern(const Ints& shape) {
    Ints values;
    for (int64_t i = 0; i < product(shape); ++i) values.push_back(i * 7 % 11 - 5);
    return graph_.add_constant(to_tensor(values, GetParam()).reshaped(shape));
  }

  /// `apply(x, channels_last)` must give the same in both layouts.
  void expect_layouts_agree(FunctionRef<Value(Value, bool)> apply) {
    const Value x = pattern({2, 4, 3, 4});
    const Value first = apply(x, false);
    const Value last = transpose(apply(transpose(x, {0, 2, 3, 1}), true), {0, 3, 1, 2});
    ASSERT_TRUE(first.constant() && last.constant());
    EXPECT_EQ(first.constant()->shape(), last.constant()->shape());
    EXPECT_EQ(to_vector<double>(*first.constant()), to_vector<double>(*last.constant()));
  }

  Graph graph_{fold_small};
  const Window window_{{2, 2}, {2, 1}, {1, 2}, {1, 0}, {1, 1}};
};

TEST_P(PortableWindowTest, ConvIsTheSameInBothLayouts) {
  expect_layouts_agree([&](Value x, bool channels_last) {
    return conv({window_, 2, channels_last}, x, pattern({2, 2, 2, 2}));
  });
}

TEST_P(PortableWindowTest, PoolIsTheSameInBothLayouts) {
  using enum Pool::Fn;
  for (const Pool::Fn fn : {kMax, kAverage, kAverageWithPadding, kSum}) {
    expect_layouts_agree(
        [&](Value x, bool channels_last) { return pool({fn, window_, true, channels_last}, x); });
  }
}

INSTANTIATE_TEST_SUITE_P(Types, PortableWindowTest,
                         testing::Values(DType::kFloat32, DType::kFloat64, DType::kInt32));

}  // namespace
}  // namespace kiln
