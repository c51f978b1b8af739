#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/int8/epilogue.h"

// Conversions and sums of dense arrays of bytes. All give the same bits on every processor. To make
// a byte they round half to even, add the zero point and saturate; NaN gives the lowest result.

namespace kiln::cpu {

/// Divides by the scale, as ONNX's QuantizeLinear does.
void quantize_bytes(const float* x, int64_t count, ActivationScale scale, uint8_t* y,
                    Workspace& workspace);

void dequantize_bytes(const uint8_t* x, int64_t count, ActivationScale scale, float* y,
                      Workspace& workspace);

/// Quantizes each row as ONNX's DynamicQuantizeLinear would: from its least to its greatest
/// element, widened to include 0, or with a scale of 1 if all are 0. It multiplies by the scale's
/// reciprocal. A row with a NaN or an infinity gets a NaN scale, so that its products are NaN too.
void quantize_rows(const float* x, int64_t rows, int64_t columns, uint8_t* y, float* scales,
                   uint8_t* zero_points, Workspace& workspace);

/// y = clamp(a + b, lo, hi), in real units. `y` may be `a` or `b`.
struct QuantizedAddParams {
  int64_t count = 0;
  const uint8_t* a = nullptr;
  ActivationScale a_scale;
  /// Optional: without it, this moves `a` to another scale.
  const uint8_t* b = nullptr;
  ActivationScale b_scale;
  float lo = -IntegerEpilogue::kUnbounded;
  float hi = IntegerEpilogue::kUnbounded;
  uint8_t* y = nullptr;
  ActivationScale y_scale;
};

void quantized_add(const QuantizedAddParams& sum, Workspace& workspace);

/// y[i] = table[x[i]], for a table of 256. `y` may be `x`.
void look_up_bytes(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* y,
                   Workspace& workspace);

// Pieces of the other kernels, which stay on the calling thread.

/// Quantizes `pixels` floats from each of `channels` planes, and writes them channels last.
void quantize_planes(const float* x, int64_t plane_stride, int64_t channels, int64_t pixels,
                     ActivationScale scale, uint8_t* y);

/// Looks up a block of a matrix, in place.
void look_up_block(const uint8_t* table, uint8_t* data, int64_t rows, int64_t columns,
                   int64_t row_stride);

}  // namespace kiln::cpu
