#include "common/base/convert.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/base/error.h"
#include "common/base/small_float.h"

// Every value is first widened, exactly, to float, double, int64_t or uint64_t, and then rounded
// once. Where either end is such a type, as in most conversions, that takes a single pass.

namespace kiln {
namespace {

/// Elements that are widened at a time, so that they stay in the first cache.
constexpr int64_t kChunk = 512;

/// float8_e8m0fnu holds 2^(code - 127), and NaN in its last code.
constexpr int kPowerBias = 127;
constexpr uint8_t kPowerNan = 255;

template <class From, class To, class Fn>
void map(const void* source, void* target, int64_t count, Fn fn) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(fn(from[i]));
}

template <SmallFloat format>
using Code = std::conditional_t<(format.sign_bit() > 0xFF), uint16_t, uint8_t>;

template <SmallFloat format>
void decode(const void* source, void* target, int64_t count) {
  map<Code<format>, float>(source, target, count, [](uint32_t code) {
    return SmallFloatCodec<format, float>::decode(code);
  });
}

float decode_power(uint8_t code) {
  return code == kPowerNan ? NAN : std::ldexp(1.0F, code - kPowerBias);
}

/// The type that `widen` gives.
DType wide_type(DType dtype) {
  if (dtype == DType::kFloat64 || dtype == DType::kUint64) return dtype;
  return is_float(dtype) ? DType::kFloat32 : DType::kInt64;
}

void widen(DType from, const void* source, void* target, int64_t count) {
  const auto same = [](auto x) { return x; };
  const auto sign_extended = [&] {
    const int sign = 1 << (bit_width(from) - 1);
    return [sign](uint8_t x) { return ((x & (2 * sign - 1)) ^ sign) - sign; };
  };
  switch (from) {
    case DType::kBool:
      return map<uint8_t, int64_t>(source, target, count, [](uint8_t x) { return x != 0; });
    case DType::kUint2:
    case DType::kUint4:
    case DType::kUint8: return map<uint8_t, int64_t>(source, target, count, same);
    case DType::kUint16: return map<uint16_t, int64_t>(source, target, count, same);
    case DType::kUint32: return map<uint32_t, int64_t>(source, target, count, same);
    case DType::kInt2:
    case DType::kInt4: return map<uint8_t, int64_t>(source, target, count, sign_extended());
    case DType::kInt8: return map<int8_t, int64_t>(source, target, count, same);
    case DType::kInt16: return map<int16_t, int64_t>(source, target, count, same);
    case DType::kInt32: return map<int32_t, int64_t>(source, target, count, same);
    case DType::kFloat16: return decode<kFloat16Format>(source, target, count);
    case DType::kBfloat16: return decode<kBfloat16Format>(source, target, count);
    case DType::kFloat8E4M3Fn: return decode<kE4M3FnFormat>(source, target, count);
    case DType::kFloat8E4M3Fnuz: return decode<kE4M3FnuzFormat>(source, target, count);
    case DType::kFloat8E5M2: return decode<kE5M2Format>(source, target, count);
    case DType::kFloat8E5M2Fnuz: return decode<kE5M2FnuzFormat>(source, target, count);
    case DType::kFloat4E2M1Fn: return decode<kE2M1FnFormat>(source, target, count);
    case DType::kFloat8E8M0Fnu: return map<uint8_t, float>(source, target, count, decode_power);
    default: KILN_ASSERT(!"the type is wide already");
  }
}

/// A float that any narrower type rounds just as it would round `x`. An integer too long for a
/// double keeps a set bit in place of those that it loses.
template <class Wide>
auto as_float(Wide x) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return x;
  } else {
    constexpr uint64_t kLostBits = (1U << 11) - 1;
    const bool negative = std::is_signed_v<Wide> && static_cast<int64_t>(x) < 0;
    uint64_t magnitude = negative ? -static_cast<uint64_t>(x) : x;
    if (magnitude >> 53 != 0 && (magnitude & kLostBits) != 0) {
      magnitude = (magnitude & ~kLostBits) | (kLostBits + 1);
    }
    return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
  }
}

/// The two's complement bits of `x` as an integer.
template <class Wide>
uint64_t as_integer(Wide x, bool unsigned_range) {
  if constexpr (std::is_floating_point_v<Wide>) {
    constexpr Wide kLimit = 0x1p63;
    if (std::abs(x) < kLimit) return static_cast<int64_t>(x);
    if (std::isnan(x)) return 0;
    if (x < 0) return INT64_MIN;
    if (!unsigned_range) return INT64_MAX;
    return x < 2 * kLimit ? static_cast<uint64_t>(x) : UINT64_MAX;
  } else {
    return x;
  }
}

template <class Wide, class Storage>
void wrap(const void* source, DType to, void* target, int64_t count) {
  const uint64_t mask = ~uint64_t{0} >> (64 - bit_width(to));
  const bool unsigned_range = to == DType::kUint64;
  map<Wide, Storage>(source, target, count,
                     [=](Wide x) { return as_integer(x, unsigned_range) & mask; });
}

template <SmallFloat format, class Wide>
void encode(const void* source, void* target, int64_t count, bool saturate) {
  map<Wide, Code<format>>(source, target, count, [=](Wide x) {
    return SmallFloatCodec<format, decltype(as_float(x))>::encode(as_float(x), saturate);
  });
}

/// The sign is dropped: ONNX leaves negative values undefined.
uint8_t encode_power(double x, const ConvertOptions& options) {
  if (std::isnan(x)) return kPowerNan;
  x = std::abs(x);
  if (x < 0x1p-127) return options.saturate ? 0 : kPowerNan;
  if (x > 0x1p127) return options.saturate ? kPowerNan - 1 : kPowerNan;
  int exponent = 0;
  const double mantissa = 2 * std::frexp(x, &exponent);
  using enum ConvertOptions::PowerRounding;
  const bool up = options.power_rounding == kUp
                      ? mantissa > 1
                      : options.power_rounding == kNearest && mantissa >= 1.5;
  return static_cast<uint8_t>(exponent - (up ? 0 : 1) + kPowerBias);
}

template <class Wide>
void narrow(const void* source, DType to, void* target, int64_t count,
            const ConvertOptions& options) {
  const auto same = [](Wide x) { return x; };
  const bool saturate = options.saturate;
  switch (to) {
    case DType::kBool:
      return map<Wide, uint8_t>(source, target, count, [](Wide x) { return x != 0; });
    case DType::kFloat32: return map<Wide, float>(source, target, count, same);
    case DType::kFloat64: return map<Wide, double>(source, target, count, same);
    case DType::kFloat16: return encode<kFloat16Format, Wide>(source, target, count, false);
    case DType::kBfloat16: return encode<kBfloat16Format, Wide>(source, target, count, false);
    case DType::kFloat8E4M3Fn: return encode<kE4M3FnFormat, Wide>(source, target, count, saturate);
    case DType::kFloat8E4M3Fnuz:
      return encode<kE4M3FnuzFormat, Wide>(source, target, count, saturate);
    case DType::kFloat8E5M2: return encode<kE5M2Format, Wide>(source, target, count, saturate);
    case DType::kFloat8E5M2Fnuz:
      return encode<kE5M2FnuzFormat, Wide>(source, target, count, saturate);
    case DType::kFloat4E2M1Fn: return encode<kE2M1FnFormat, Wide>(source, target, count, true);
    case DType::kFloat8E8M0Fnu:
      return map<Wide, uint8_t>(source, target, count,
                                [&](Wide x) { return encode_power(as_float(x), options); });
    default: break;
  }
  switch (element_size(to)) {
    case 1: return wrap<Wide, uint8_t>(source, to, target, count);
    case 2: return wrap<Wide, uint16_t>(source, to, target, count);
    case 4: return wrap<Wide, uint32_t>(source, to, target, count);
    default: return wrap<Wide, uint64_t>(source, to, target, count);
  }
}

auto narrowing_from(DType wide) {
  switch (wide) {
    case DType::kFloat32: return narrow<float>;
    case DType::kFloat64: return narrow<double>;
    case DType::kUint64: return narrow<uint64_t>;
    default: return narrow<int64_t>;
  }
}

}  // namespace

void convert_elements(DType from, const void* source, DType to, void* target, int64_t count,
                      const ConvertOptions& options) {
  if (from == to) {
    if (count > 0) std::memmove(target, source, count * element_size(to));
    return;
  }
  if (!is_real(from) || !is_real(to)) {
    fail("{} cannot be converted to {}", dtype_name(from), dtype_name(to));
  }
  const DType wide = wide_type(from);
  if (to == wide) return widen(from, source, target, count);
  const auto narrow_to = narrowing_from(wide);
  if (from == wide) return narrow_to(source, to, target, count, options);

  alignas(int64_t) std::byte chunk[kChunk * sizeof(int64_t)];
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    widen(from, static_cast<const std::byte*>(source) + done * element_size(from), chunk, length);
    narrow_to(chunk, to, static_cast<std::byte*>(target) + done * element_size(to), length,
              options);
  }
}

Tensor converted(const Tensor& tensor, DType to) {
  if (tensor.dtype() == to) return tensor;
  Tensor result(to, tensor.shape());
  convert_elements(tensor.dtype(), tensor.data(), to, result.data(), tensor.size());
  return result;
}

}  // namespace kiln
