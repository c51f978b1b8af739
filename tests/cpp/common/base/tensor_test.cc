#include "kiln/tensor.h"

#include <gmock/gmock.h>

#include "kiln/error.h"

namespace kiln {
namespace {

template <class T>
void expect_unreadable(DType dtype, const std::string& cause) {
  const Tensor tensor(dtype, {2});
  EXPECT_THAT([&] { tensor.elements<T>(); },
              testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
}

TEST(Tensor, IsNotReadAsAnotherKindOfNumber) {
  expect_unreadable<double>(DType::kFloat32, "float32 cannot be read as 8-byte elements");
  expect_unreadable<float>(DType::kInt32, "int32 cannot be read as floats");
  expect_unreadable<double>(DType::kComplex64, "complex64 cannot be read as floats");
  expect_unreadable<int64_t>(DType::kFloat64, "float64 cannot be read as signed integers");
  expect_unreadable<int8_t>(DType::kUint8, "uint8 cannot be read as signed integers");
}

TEST(Tensor, GivesItsBitsAsUnsignedIntegers) {
  Tensor tensor(DType::kFloat32, {1});
  tensor.elements<float>()[0] = 1;
  EXPECT_EQ(tensor.elements<uint32_t>()[0], 0x3F800000U);
}

}  // namespace
}  // namespace kiln
