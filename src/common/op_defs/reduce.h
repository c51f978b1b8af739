#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// Reduces `axes`, which ascend, to size 1. Over nothing, a sum is 0, a product 1, a mean NaN (0
/// for integers), and a maximum or minimum the type's lowest or highest value, infinities included.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  enum class Fn : uint8_t { kSum = 0, kMean = 1, kProduct = 2, kMax = 3, kMin = 4 };
  Fn fn = Fn::kSum;
  Ints axes;
  void fields(auto& visit) { visit("fn", fn), visit("axes", axes); }
};

}  // namespace kiln
