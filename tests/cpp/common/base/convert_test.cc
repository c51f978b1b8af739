#include "common/base/convert.h"

#include <gtest/gtest.h>

#include <cmath>

#include "kiln/error.h"

namespace kiln {
namespace {

template <class To, class From>
To convert(DType from, From value, DType to, const ConvertOptions& options = {}) {
  To result{};
  convert_elements(from, &value, to, &result, 1, options);
  return result;
}

double decode(DType dtype, uint16_t code) { return convert<double>(dtype, code, DType::kFloat64); }

template <class From>
uint16_t encode(DType dtype, From value, const ConvertOptions& options = {}) {
  return convert<uint16_t>(dtype_of<From>(), value, dtype, options);
}

struct Format {
  DType dtype;
  double smallest;
  double largest;
  int nans;
  bool has_infinity;
};

class SmallFloatTest : public testing::TestWithParam<Format> {};

TEST_P(SmallFloatTest, EveryCodeSurvivesARoundTrip) {
  const DType dtype = GetParam().dtype;
  int nans = 0;
  for (int code = 0; code < 1 << bit_width(dtype); ++code) {
    const double value = decode(dtype, code);
    if (std::isnan(value)) {
      ++nans;
      ASSERT_TRUE(std::isnan(decode(dtype, encode(dtype, value))));
    } else {
      ASSERT_EQ(encode(dtype, value, {.saturate = false}), code);
      ASSERT_EQ(encode(dtype, static_cast<float>(value), {.saturate = false}), code);
    }
  }
  EXPECT_EQ(nans, GetParam().nans);
}

TEST_P(SmallFloatTest, EveryMidpointRoundsToEvenAndItsNeighborsToTheNearest) {
  const DType dtype = GetParam().dtype;
  ASSERT_EQ(decode(dtype, 1), GetParam().smallest);
  for (int code = 0; decode(dtype, code) != GetParam().largest; ++code) {
    const double middle = (decode(dtype, code) + decode(dtype, code + 1)) / 2;
    ASSERT_EQ(encode(dtype, middle), code + code % 2);
    ASSERT_EQ(encode(dtype, static_cast<float>(middle)), code + code % 2);
    // By way of float32, these two would become ties.
    ASSERT_EQ(encode(dtype, std::nextafter(middle, 0)), code);
    ASSERT_EQ(encode(dtype, std::nextafter(middle, HUGE_VAL)), code + 1);
  }
}

TEST_P(SmallFloatTest, OnlyTheEightBitTypesHaveAChoiceOnOverflow) {
  const Format format = GetParam();
  const int bits = bit_width(format.dtype);
  for (const double value : {-2 * format.largest, -HUGE_VAL}) {
    EXPECT_EQ(decode(format.dtype, encode(format.dtype, value)),
              bits == 16 ? -HUGE_VAL : -format.largest);
    const double unsaturated = decode(format.dtype, encode(format.dtype, value, {false}));
    if (format.has_infinity || bits == 4) {
      EXPECT_EQ(unsaturated, bits == 4 ? -format.largest : -HUGE_VAL);
    } else {
      EXPECT_TRUE(std::isnan(unsaturated));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Convert, SmallFloatTest,
                         testing::Values(Format{DType::kFloat16, 0x1p-24, 65504, 2046, true},
                                         Format{DType::kBfloat16, 0x1p-133, 0x1.FEp127, 254, true},
                                         Format{DType::kFloat8E4M3Fn, 0x1p-9, 448, 2, false},
                                         Format{DType::kFloat8E4M3Fnuz, 0x1p-10, 240, 1, false},
                                         Format{DType::kFloat8E5M2, 0x1p-16, 57344, 6, true},
                                         Format{DType::kFloat8E5M2Fnuz, 0x1p-17, 57344, 1, false},
                                         Format{DType::kFloat4E2M1Fn, 0.5, 6, 0, false}),
                         [](const auto& test) {
                           return std::string(dtype_name(test.param.dtype));
                         });

TEST(Convert, PowersOfTwo) {
  constexpr DType kPower = DType::kFloat8E8M0Fnu;
  using enum ConvertOptions::PowerRounding;
  for (int code = 0; code < 255; ++code) {
    ASSERT_EQ(decode(kPower, code), std::ldexp(1, code - 127));
    ASSERT_EQ(encode(kPower, decode(kPower, code), {false}), code);
  }
  EXPECT_TRUE(std::isnan(decode(kPower, 255)));
  EXPECT_EQ(encode(kPower, 1.01, {true, kUp}), 128);
  EXPECT_EQ(encode(kPower, 1.99, {true, kDown}), 127);
  EXPECT_EQ(encode(kPower, 1.49, {true, kNearest}), 127);
  EXPECT_EQ(encode(kPower, 1.5, {true, kNearest}), 128);
  EXPECT_EQ(encode(kPower, 0.0), 0);
  EXPECT_EQ(encode(kPower, HUGE_VAL), 254);
  EXPECT_EQ(encode(kPower, HUGE_VAL, {false}), 255);
}

TEST(Convert, LongIntegersAreRoundedOnce) {
  const int64_t just_over_a_tie = (int64_t{257} << 52) + 1;
  EXPECT_EQ(decode(DType::kBfloat16, encode(DType::kBfloat16, just_over_a_tie)), 0x1.02p60);
  EXPECT_EQ(decode(DType::kBfloat16, encode(DType::kBfloat16, -just_over_a_tie)), -0x1.02p60);
  EXPECT_EQ(decode(DType::kBfloat16, encode(DType::kBfloat16, INT64_MIN)), -0x1p63);
  EXPECT_EQ(decode(DType::kBfloat16, encode(DType::kBfloat16, UINT64_MAX)), 0x1p64);
}

TEST(Convert, FloatsTruncateAndClamp) {
  const Tensor floats = to_tensor<double>({-2.9, 2.9, NAN, -1e30, 0x1p63, 1e30});
  EXPECT_EQ(to_vector<int64_t>(floats),
            (std::vector<int64_t>{-2, 2, 0, INT64_MIN, INT64_MAX, INT64_MAX}));
  EXPECT_EQ(to_vector<uint64_t>(floats)[4], uint64_t{1} << 63);
  EXPECT_EQ(to_vector<uint64_t>(floats)[5], UINT64_MAX);
  EXPECT_TRUE(convert<bool>(DType::kFloat32, 0.25F, DType::kBool));
  EXPECT_FALSE(convert<bool>(DType::kFloat32, -0.0F, DType::kBool));
}

TEST(Convert, NarrowIntegersWrapIntoTheirLowBits) {
  const Tensor nibbles = to_tensor<int64_t>({-9, -8, -1, 7, 8}, DType::kInt4);
  EXPECT_EQ(to_vector<int64_t>(nibbles), (std::vector<int64_t>{7, -8, -1, 7, -8}));
  EXPECT_EQ(nibbles.elements<uint8_t>()[2], 0x0F);
  EXPECT_EQ(to_vector<int64_t>(converted(nibbles, DType::kUint2)),
            (std::vector<int64_t>{3, 0, 3, 3, 0}));
}

TEST(Convert, LongTensorsCrossChunks) {
  std::vector<int32_t> values(2000);
  for (int i = 0; i < 2000; ++i) values[i] = i - 1000;
  EXPECT_EQ(to_vector<int32_t>(to_tensor(values, DType::kFloat16)), values);
}

TEST(Convert, RefusesWhatIsNotReal) {
  EXPECT_THROW(to_vector<float>(Tensor::of_strings({1}, {"1"})), Error);
  EXPECT_THROW(to_tensor<float>({1}, DType::kComplex64), Error);
}

}  // namespace
}  // namespace kiln
