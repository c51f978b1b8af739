#pragma once

#include <cstddef>
#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/int8/epilogue.h"

namespace kiln::cpu {

/// One run of a convolution of bytes: dense, grouped or depthwise. Images are NHWC, with pixels a
/// fixed stride apart throughout the batch. The output may not overlap the input.
struct IntegerConv {
  ConvFilter filter;
  const std::byte* packed_filter = nullptr;  ///< From `pack_integer_filter`.

  int64_t batch = 1;
  Extent input_size;
  Extent output_size;
  /// Pixels of the zero point above and to the left, not negative. Those below and to the right
  /// follow from the output's size.
  Extent padding = {0, 0};

  const uint8_t* input = nullptr;
  int64_t input_stride = 0;
  /// If set, takes the place of `input`: dense NCHW floats, which are quantized on the way as by
  /// `quantize_bytes`. Right for any filter, but quick only for a few channels.
  const float* planar_input = nullptr;
  ActivationScale input_scale;
  IntegerEpilogue epilogue;
};

/// Gives the same bits on any number of threads. Takes scratch memory.
void integer_convolve(const IntegerConv& conv, Workspace& workspace);

}  // namespace kiln::cpu
