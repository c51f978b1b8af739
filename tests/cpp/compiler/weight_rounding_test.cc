#include "compiler/quantize/weight_rounding.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "common/base/convert.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/weights.h"

namespace kiln {
namespace {

Tensor normal(const Tensor::Shape& shape) {
  std::mt19937 generator(shape[0]);
  std::normal_distribution<float> distribution;
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.elements<float>()) value = distribution(generator);
  return tensor;
}

/// The run that packing proves for the rounded filter.
int proven_run(const Tensor& filter, WeightFormat format) {
  Channels channels(filter, true);
  format.bounds_sums = true;
  round_weights(channels, format);
  const Tensor bytes = channels.to_tensor(DType::kInt8);
  const Tensor::Shape& shape = filter.shape();
  const cpu::ConvFilter geometry{shape[1], shape[0], 1, {shape[2], shape[3]}};
  Tensor packed(DType::kUint8, {cpu::packed_integer_filter_size(geometry)});
  auto* data = static_cast<std::byte*>(packed.data());
  cpu::pack_integer_filter(geometry, {bytes.data()}, cpu::oihw_strides(geometry), data);
  return cpu::packed_part<cpu::IntegerHeader>(data, 0)->int16_steps;
}

TEST(WeightRounding, OrdinaryWeightsTakeTheLongestRun) {
  for (const Tensor::Shape& shape : {Tensor::Shape{32, 64, 3, 3}, {16, 3, 7, 7}, {40, 22, 1, 1}}) {
    EXPECT_EQ(proven_run(normal(shape), {}), cpu::kMaxInt16Steps);
    EXPECT_EQ(proven_run(normal(shape), {.per_channel = false}), cpu::kMaxInt16Steps);
    EXPECT_EQ(proven_run(normal(shape), {.power_of_two = true}), cpu::kMaxInt16Steps);
  }
}

TEST(WeightRounding, WeightsOfOneSignTakeAShorterRunButNeverSaturate) {
  Tensor filter = normal({8, 256, 1, 1});
  for (float& value : filter.elements<float>()) value /= 2;
  for (int64_t i = 0; i < filter.size(); i += 256) {
    std::fill_n(&filter.elements<float>()[i], 16, 4.0F);
  }
  const int int16_steps = proven_run(filter, {});
  EXPECT_GE(int16_steps, 1);
  EXPECT_LT(int16_steps, cpu::kMaxInt16Steps);
}

TEST(WeightRounding, ErrorsCancelOverEachWindow) {
  const Tensor filter = normal({4, 5, 3, 3});
  Channels channels(filter, true);
  const std::vector<float> scales = round_weights(channels, {});
  const auto whole = to_vector<float>(channels.to_tensor(DType::kInt8));
  for (int64_t window = 0; window < 20; ++window) {
    float total = 0;
    for (int64_t i = window * 9; i < window * 9 + 9; ++i) {
      const float error = whole[i] - filter.elements<float>()[i] / scales[window / 5];
      EXPECT_LT(std::abs(error), 1);
      total += error;
    }
    EXPECT_LE(std::abs(total), 0.501);
  }
}

TEST(WeightRounding, BlocksHoldWhatInt4CanAndTheLastMayBeShort) {
  const std::vector<float> column = {4, -3.5F, 0.5F, 2, -16, 2};
  Channels channels(to_tensor(column).reshaped({6, 1}), false);
  EXPECT_EQ(round_blocks(channels, 4), (std::vector<float>{-0.5F, 2}));
  EXPECT_EQ(to_vector<float>(channels.to_tensor(DType::kInt4)),
            (std::vector<float>{-8, 7, -1, -4, -8, 1}));
}

}  // namespace
}  // namespace kiln
