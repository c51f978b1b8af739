#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

enum class Interpolation : uint8_t { kNearest = 0, kLinear = 1, kCubic = 2 };

/// (x, scale, crop_start, crop_end): resizes one axis. All but `x` are optional float64 scalars.
/// Without `scale`, it is `size` over the axis's length. Only `Mapping::kCrop` has the other two,
/// as fractions of the axis. `kNearest` moves elements of any type; the others need floats.
struct Resample {
  static constexpr std::string_view kName = "resample";

  /// From a result's index to a coordinate in the operand, as in ONNX's Resize.
  enum class Mapping : uint8_t {
    kHalfPixel = 0,
    kHalfPixelSymmetric = 1,
    kPytorchHalfPixel = 2,
    kTfHalfPixel = 3,
    kAlignCorners = 4,
    kAsymmetric = 5,
    kCrop = 6,
  };
  /// For `kNearest`. `kByScale` rounds up when it shrinks the axis, and otherwise down.
  enum class Rounding : uint8_t { kHalfDown = 0, kHalfUp = 1, kDown = 2, kUp = 3, kByScale = 4 };

  int64_t axis = 0;
  Dim size;
  Interpolation interpolation = Interpolation::kNearest;
  Mapping mapping = Mapping::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  float cubic_coefficient = -0.75F;
  /// Whether shrinking widens the filter in proportion.
  bool antialias = false;
  /// Whether taps beyond the axis are dropped, or else read its nearest end.
  bool exclude_outside = false;
  /// What `kCrop` gives beyond the axis.
  float fill = 0;

  void fields(auto& visit) {
    visit("axis", axis), visit("size", size), visit("interpolation", interpolation);
    visit("mapping", mapping), visit("rounding", rounding);
    visit("cubic_coefficient", cubic_coefficient), visit("antialias", antialias);
    visit("exclude_outside", exclude_outside), visit("fill", fill);
  }
};

}  // namespace kiln
