#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln {

/// Element types, numbered as in ONNX. Types narrower than a byte take one byte for each element,
/// in its low bits, with the high bits zero. A string element is a `std::string_view`.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1Fn = 23,
  kFloat8E8M0Fnu = 24,
  kUint2 = 25,
  kInt2 = 26,
};

/// The name that NumPy or ml_dtypes gives the type, such as "float32"; "string" for strings.
std::string_view dtype_name(DType dtype);
std::optional<DType> dtype_from_name(std::string_view name);

/// Bytes that one element takes in a tensor.
size_t element_size(DType dtype);

}  // namespace kiln
