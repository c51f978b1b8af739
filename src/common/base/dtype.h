#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/dtype.h"

namespace kiln {

/// The type with this number in ONNX and in packages.
std::optional<DType> dtype_from_code(int64_t code);

/// Bits that carry the value: 4 for int4, although a tensor gives it a byte.
int bit_width(DType dtype);

bool is_float(DType dtype);
/// Not bool.
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);
/// A float, an integer or bool: neither complex nor a string.
bool is_real(DType dtype);

struct IntegerLimits {
  int64_t min;
  uint64_t max;
};
/// For an integer type or bool.
IntegerLimits integer_limits(DType dtype);

template <class T>
constexpr DType dtype_of() = delete;
// clang-format off
template <> constexpr DType dtype_of<float>() { return DType::kFloat32; }
template <> constexpr DType dtype_of<double>() { return DType::kFloat64; }
template <> constexpr DType dtype_of<int8_t>() { return DType::kInt8; }
template <> constexpr DType dtype_of<uint8_t>() { return DType::kUint8; }
template <> constexpr DType dtype_of<int32_t>() { return DType::kInt32; }
template <> constexpr DType dtype_of<int64_t>() { return DType::kInt64; }
template <> constexpr DType dtype_of<uint64_t>() { return DType::kUint64; }
template <> constexpr DType dtype_of<bool>() { return DType::kBool; }
template <> constexpr DType dtype_of<std::string_view>() { return DType::kString; }
// clang-format on

}  // namespace kiln
