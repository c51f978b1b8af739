#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "common/op_defs/cpu/conv_algorithm.h"
#include "kernels/cpu/gemm/epilogue.h"

namespace kiln::cpu {

/// A size or a step along each axis of an image. A 1-D signal is an image of height 1, and only a
/// volume has a depth, which is its outermost axis.
struct Extent {
  int64_t height = 1;
  int64_t width = 1;
  int64_t depth = 1;

  int64_t area() const { return height * width; }
  int64_t lines() const { return depth * height; }
  int64_t volume() const { return depth * area(); }
  bool operator==(const Extent&) const = default;
};

/// Zeros before the start of each axis, not negative. Those after its end follow from the output's
/// size.
struct Padding {
  int64_t height = 0;
  int64_t width = 0;
  int64_t depth = 0;

  bool operator==(const Padding&) const = default;
};

/// The part of a convolution that is known when its weights are packed. All are positive.
struct ConvFilter {
  int64_t input_channels = 1;   ///< Of all groups together.
  int64_t output_channels = 1;  ///< Of all groups together.
  int64_t groups = 1;
  Extent kernel;
  Extent stride;
  Extent dilation;

  int64_t group_inputs() const { return input_channels / groups; }
  int64_t group_outputs() const { return output_channels / groups; }
};

bool supports(ConvAlgorithm algorithm, const ConvFilter& filter);

/// Of weights indexed [output channel][input channel in its group][y][x]. They may be negative. In
/// a volume, `y` counts on through all the planes.
struct FilterStrides {
  int64_t output = 0;
  int64_t input = 0;
  int64_t y = 0;
  int64_t x = 0;
};

/// The strides of ONNX's dense layout.
FilterStrides oihw_strides(const ConvFilter& filter);

/// In floats, or in pairs.
int64_t packed_filter_size(const ConvFilter& filter, ConvAlgorithm algorithm);

/// Writes all `packed_filter_size` elements, with the same bits on every processor.
void pack_filter(const ConvFilter& filter, ConvAlgorithm algorithm, const float* weights,
                 FilterStrides strides, float* packed);

/// One run of a convolution. Images are NHWC, with pixels a fixed stride apart throughout the
/// batch. The output may not overlap the input.
struct ConvParams {
  ConvFilter filter;
  ConvAlgorithm algorithm = ConvAlgorithm::kDirect;
  const float* packed_filter = nullptr;

  int64_t batch = 1;
  Extent input_size;
  Extent output_size;
  Padding padding;

  const float* input = nullptr;
  int64_t input_stride = 0;
  /// The input is dense NCHW instead, and `input_stride` is unused. For `kDirect` and
  /// `kPixelFolded` only, and quicker than a transpose only for a few channels.
  bool input_is_planar = false;
  float* output = nullptr;
  int64_t output_stride = 0;
  Epilogue epilogue;
  /// For `kDirectBfloat16`: whether an image holds pairs, which its stride then counts. Each of its
  /// groups has an even number of channels.
  bool input_is_paired = false;
  bool output_is_paired = false;

  bool in_bfloat16() const { return algorithm == ConvAlgorithm::kDirectBfloat16; }

  /// Whether nothing of it has a depth.
  bool is_flat() const {
    return input_size.depth == 1 && output_size.depth == 1 && filter.kernel.depth == 1 &&
           padding.depth == 0;
  }
};

/// Gives the same bits on any number of threads.
void convolve(const ConvParams& params, Workspace& workspace);

/// The same for the other algorithms, so that a bundle need not link Winograd's.
void convolve_without_winograd(const ConvParams& params, Workspace& workspace);

}  // namespace kiln::cpu
