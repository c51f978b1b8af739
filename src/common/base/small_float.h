#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace kiln {

/// A binary float of at most 16 bits with a sign, an exponent, a mantissa and subnormals.
struct SmallFloat {
  enum class Specials : uint8_t {
    kIeee,        ///< The highest exponent holds the infinities and NaNs.
    kNanAtTop,    ///< No infinities; the highest magnitude is NaN.
    kNanForZero,  ///< No infinities; the code of minus zero is NaN.
    kNone,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  constexpr uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }

  /// The code of the largest finite value.
  constexpr uint32_t largest() const {
    if (specials == Specials::kIeee) return sign_bit() - (1U << mantissa_bits) - 1;
    return sign_bit() - (specials == Specials::kNanAtTop ? 2 : 1);
  }

  /// A format that has no NaN gives a zero.
  constexpr uint32_t nan() const {
    if (specials == Specials::kIeee) return (largest() + 1) | (1U << (mantissa_bits - 1));
    return specials == Specials::kNanAtTop ? sign_bit() - 1 : sign_bit();
  }
};

inline constexpr SmallFloat kFloat16Format{5, 10, 15, SmallFloat::Specials::kIeee};
inline constexpr SmallFloat kBfloat16Format{8, 7, 127, SmallFloat::Specials::kIeee};
inline constexpr SmallFloat kE4M3FnFormat{4, 3, 7, SmallFloat::Specials::kNanAtTop};
inline constexpr SmallFloat kE4M3FnuzFormat{4, 3, 8, SmallFloat::Specials::kNanForZero};
inline constexpr SmallFloat kE5M2Format{5, 2, 15, SmallFloat::Specials::kIeee};
inline constexpr SmallFloat kE5M2FnuzFormat{5, 2, 16, SmallFloat::Specials::kNanForZero};
inline constexpr SmallFloat kE2M1FnFormat{2, 1, 1, SmallFloat::Specials::kNone};

/// Converts between the codes of `format` and `Wide`, which is float or double.
template <SmallFloat format, class Wide>
class SmallFloatCodec {
 public:
  /// Exact.
  static Wide decode(uint32_t code) {
    const uint32_t magnitude = code & (format.sign_bit() - 1);
    if (format.specials == kNanForZero && code == format.nan()) return Limits::quiet_NaN();
    Wide value;
    if (magnitude > format.largest()) {
      const bool infinite = format.specials == kIeee && magnitude == format.largest() + 1;
      value = infinite ? Limits::infinity() : Limits::quiet_NaN();
    } else if (magnitude >> format.mantissa_bits == 0) {
      value = from_bits(kSubnormalAnchor + magnitude) - from_bits(kSubnormalAnchor);
    } else {
      value = from_bits((Bits{magnitude} << kDroppedBits) + kRebias);
    }
    return from_bits(to_bits(value) | ((code & format.sign_bit()) != 0 ? kSignBit : 0));
  }

  /// Rounds to nearest even. With `saturate`, or if the format has nothing else to offer, a value
  /// beyond the range becomes the largest.
  static uint32_t encode(Wide value, bool saturate) {
    const uint32_t sign = (to_bits(value) & kSignBit) != 0 ? format.sign_bit() : 0;
    if (std::isnan(value)) return sign | format.nan();
    const Bits code = round_magnitude(to_bits(value) & ~kSignBit);
    if (code > format.largest()) {
      if (saturate || format.specials == kNone) return sign | format.largest();
      return sign | (format.specials == kIeee ? format.largest() + 1 : format.nan());
    }
    if (format.specials == kNanForZero && code == 0) return 0;
    return sign | static_cast<uint32_t>(code);
  }

 private:
  using enum SmallFloat::Specials;
  using Limits = std::numeric_limits<Wide>;
  using Bits = std::conditional_t<sizeof(Wide) == 4, uint32_t, uint64_t>;

  static constexpr int kMantissaBits = Limits::digits - 1;
  static constexpr int kDroppedBits = kMantissaBits - format.mantissa_bits;
  static constexpr Bits kSignBit = Bits{1} << (8 * sizeof(Wide) - 1);
  /// The difference between the two biases, in the exponent's place.
  static constexpr Bits kRebias = Bits{Limits::max_exponent - 1 - format.bias} << kMantissaBits;
  static constexpr Bits kSmallestNormal = kRebias + (Bits{1} << kMantissaBits);
  /// The power of two whose last place is worth the smallest subnormal. Adding a subnormal to it
  /// rounds that, and leaves its code in the low bits.
  static constexpr Bits kSubnormalAnchor = kSmallestNormal + (Bits{kDroppedBits} << kMantissaBits);

  static Bits to_bits(Wide value) { return std::bit_cast<Bits>(value); }
  static Wide from_bits(Bits bits) { return std::bit_cast<Wide>(bits); }

  /// The code that a magnitude would have if the exponent had no upper limit.
  static Bits round_magnitude(Bits magnitude) {
    if (magnitude < kSmallestNormal) {
      return to_bits(from_bits(magnitude) + from_bits(kSubnormalAnchor)) - kSubnormalAnchor;
    }
    const Bits just_under_half = (Bits{1} << (kDroppedBits - 1)) - 1;
    const Bits odd = (magnitude >> kDroppedBits) & 1;
    return (magnitude - kRebias + just_under_half + odd) >> kDroppedBits;
  }
};

}  // namespace kiln
