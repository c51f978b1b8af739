#pragma once

#include <cstdint>
#include <optional>

#include "common/base/dtype.h"

namespace kiln::cpu {

/// Whether it is one of the integer types that models commonly compute with.
inline bool is_common_integer(std::optional<DType> dtype) {
  using enum DType;
  return dtype == kUint8 || dtype == kInt8 || dtype == kInt32 || dtype == kInt64;
}

/// Calls `body.template operator()<T>()` with the C++ type of such a `dtype`.
template <class Body>
void with_common_integer(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::kUint8: return body.template operator()<uint8_t>();
    case DType::kInt8: return body.template operator()<int8_t>();
    case DType::kInt32: return body.template operator()<int32_t>();
    default: return body.template operator()<int64_t>();
  }
}

}  // namespace kiln::cpu
