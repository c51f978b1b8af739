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
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kFloat64,
  kUint32,
  kUint64,
  kComplex64,
  kComplex128,
  kBfloat16,
  kFloat8E4M3Fn,
  kFloat8E4M3Fnuz,
  kFloat8E5M2,
  kFloat8E5M2Fnuz,
  kUint4,
  kInt4,
  kFloat4E2M1Fn,
  kFloat8E8M0Fnu,
  kUint2,
  kInt2,
};

/// The name that NumPy or ml_dtypes gives the type, such as "float32"; "string" for strings.
std::string_view dtype_name(DType dtype);
std::optional<DType> dtype_from_name(std::string_view name);

/// Bytes that one element takes in a tensor.
size_t element_size(DType dtype);

}  // namespace kiln
