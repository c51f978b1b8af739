#include "compiler/quantize/schema.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

using enum Schema;
using enum DType;

TEST(Schema, AsymmetricSpansTheRangeWithZeroExact) {
  EXPECT_EQ(choose_grid(-1, 4.1F, kAsymmetric, kInt8).offset, -78);
  EXPECT_FLOAT_EQ(choose_grid(-1, 4.1F, kAsymmetric, kInt8).scale, 0.02F);
  EXPECT_EQ(choose_grid(10, 255, kAsymmetric, kInt8), (QuantGrid{1, -128}));
  EXPECT_EQ(choose_grid(-510, -3, kAsymmetric, kInt8), (QuantGrid{2, 127}));
  EXPECT_EQ(choose_grid(-535, 65000, kAsymmetric, kInt16), (QuantGrid{1, -32233}));
}

TEST(Schema, AnOffsetRoundsHalvesAwayFromZero) {
  EXPECT_EQ(choose_grid(-1.5F, 253.5F, kAsymmetric, kInt8), (QuantGrid{1, -127}));
  EXPECT_EQ(choose_grid(-254.5F, 0.5F, kAsymmetric, kInt8), (QuantGrid{1, 127}));
  EXPECT_EQ(choose_grid(-255, 255, kAsymmetric, kInt8), (QuantGrid{2, 0}));
}

TEST(Schema, SymmetricFitsTheSideThatNeedsMore) {
  EXPECT_EQ(choose_grid(-256, 100, kSymmetric, kInt8), (QuantGrid{2, 0}));
  EXPECT_EQ(choose_grid(-256, 381, kSymmetric, kInt8), (QuantGrid{3, 0}));
  EXPECT_EQ(choose_grid(-0x1p30F, 1, kSymmetric, kInt32), (QuantGrid{2, 0}));
}

TEST(Schema, SymmetricWithUint8TakesAllIntegersIfNothingIsNegative) {
  EXPECT_EQ(choose_grid(1, 510, kSymmetricWithUint8, kInt8), (QuantGrid{2, -128}));
  EXPECT_EQ(choose_grid(-1, 508, kSymmetricWithUint8, kInt8), (QuantGrid{4, 0}));
}

TEST(Schema, PowersOfTwoRoundUp) {
  EXPECT_EQ(choose_grid(-1, 0.5F, kSymmetricWithPower2Scale, kInt8), (QuantGrid{0x1p-7F, 0}));
  EXPECT_EQ(choose_grid(-1, 1, kSymmetricWithPower2Scale, kInt8), (QuantGrid{0x1p-6F, 0}));
}

TEST(Schema, ATensorOfZerosGetsAScale) {
  EXPECT_EQ(choose_grid(0, 0, kAsymmetric, kInt8), (QuantGrid{0.1F, 0}));
  EXPECT_EQ(choose_grid(0, 0, kSymmetric, kInt16), (QuantGrid{0.1F, 0}));
}

}  // namespace
}  // namespace kiln
