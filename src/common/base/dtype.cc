#include "common/base/dtype.h"

#include <array>

namespace kiln {
namespace {

enum class Class : uint8_t { kFloat, kSigned, kUnsigned, kOther };

struct Description {
  std::string_view name;
  int bits;
  Class family;
};

// In the order of `DType`.
constexpr auto kTypes = std::to_array<Description>({
    {"float32", 32, Class::kFloat},      {"uint8", 8, Class::kUnsigned},
    {"int8", 8, Class::kSigned},         {"uint16", 16, Class::kUnsigned},
    {"int16", 16, Class::kSigned},       {"int32", 32, Class::kSigned},
    {"int64", 64, Class::kSigned},       {"string", 8 * sizeof(std::string_view), Class::kOther},
    {"bool", 1, Class::kOther},          {"float16", 16, Class::kFloat},
    {"float64", 64, Class::kFloat},      {"uint32", 32, Class::kUnsigned},
    {"uint64", 64, Class::kUnsigned},    {"complex64", 64, Class::kOther},
    {"complex128", 128, Class::kOther},  {"bfloat16", 16, Class::kFloat},
    {"float8_e4m3fn", 8, Class::kFloat}, {"float8_e4m3fnuz", 8, Class::kFloat},
    {"float8_e5m2", 8, Class::kFloat},   {"float8_e5m2fnuz", 8, Class::kFloat},
    {"uint4", 4, Class::kUnsigned},      {"int4", 4, Class::kSigned},
    {"float4_e2m1fn", 4, Class::kFloat}, {"float8_e8m0fnu", 8, Class::kFloat},
    {"uint2", 2, Class::kUnsigned},      {"int2", 2, Class::kSigned},
});

const Description& describe(DType dtype) { return kTypes.at(static_cast<size_t>(dtype) - 1); }

}  // namespace

std::string_view dtype_name(DType dtype) { return describe(dtype).name; }

std::optional<DType> dtype_from_name(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DType>(i + 1);
  }
  return std::nullopt;
}

std::optional<DType> dtype_from_code(int64_t code) {
  if (code < 1 || code > std::ssize(kTypes)) return std::nullopt;
  return static_cast<DType>(code);
}

size_t element_size(DType dtype) { return (describe(dtype).bits + 7) / 8; }
int bit_width(DType dtype) { return describe(dtype).bits; }

bool is_float(DType dtype) { return describe(dtype).family == Class::kFloat; }
bool is_signed_integer(DType dtype) { return describe(dtype).family == Class::kSigned; }
bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || describe(dtype).family == Class::kUnsigned;
}

bool is_real(DType dtype) { return is_float(dtype) || is_integer(dtype) || dtype == DType::kBool; }

IntegerLimits integer_limits(DType dtype) {
  const uint64_t all_ones = ~uint64_t{0} >> (64 - bit_width(dtype));
  if (!is_signed_integer(dtype)) return {0, all_ones};
  return {-static_cast<int64_t>(all_ones >> 1) - 1, all_ones >> 1};
}

}  // namespace kiln
