#pragma once

#include "common/op_defs/resize.h"

// Ops that read float images, [batch, channels, spatial...], at places that the data chooses.

namespace kiln {

/// (images, points [batch, count, spatial rank]) to [batch, channels, count]. A point lists its
/// coordinates from the last axis to the first, in pixels: pixel i has its center at i.
struct SamplePoints {
  static constexpr std::string_view kName = "sample_points";
  /// What lies beyond the image. The mirror is at the outer edge of the last pixel, or at its
  /// center.
  enum class Border : uint8_t { kZeros = 0, kClamp = 1, kMirrorAtEdge = 2, kMirrorAtCenter = 3 };
  Interpolation interpolation = Interpolation::kLinear;
  Border border = Border::kZeros;
  void fields(auto& visit) { visit("interpolation", interpolation), visit("border", border); }
};

/// (images of rank 4, boxes [count, 4], int64 image indices [count]) to [count, channels, height,
/// width]: cuts each box, (x1, y1, x2, y2) in pixels, into bins, and pools each bin.
struct RoiPool {
  static constexpr std::string_view kName = "roi_pool";
  enum class Fn : uint8_t {
    kSampledAverage = 0,  ///< Of bilinear samples, as in ONNX's RoiAlign.
    kSampledMax = 1,      ///< Of the weighted corners of those samples, as in ONNX's RoiAlign.
    kPixelMax = 2,        ///< Of whole pixels, in a box that includes its ends, as in MaxRoiPool.
  };
  Fn fn = Fn::kSampledAverage;
  int64_t height = 1;
  int64_t width = 1;
  /// Along each side of a bin; or zero, for at least one in each pixel.
  int64_t samples = 0;
  /// Whether a box is stretched to at least one pixel along each side before it is sampled.
  bool at_least_one_pixel = false;
  void fields(auto& visit) {
    visit("fn", fn), visit("height", height), visit("width", width), visit("samples", samples);
    visit("at_least_one_pixel", at_least_one_pixel);
  }
};

}  // namespace kiln
