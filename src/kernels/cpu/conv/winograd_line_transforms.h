#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/conv/winograd_line_scheme.h"

namespace kiln::cpu {

/// Pixels a fixed step apart, of which those numbered from `begin` to `end` lie in the image.
struct LineTile {
  /// Where number 0 would lie, counted through the batch.
  int64_t pixel;
  int32_t begin;
  int32_t end;
};

/// The sum of the squares of each pixel of an input tile.
struct TileEnergy {
  float pixels[kMaxLinePoints];
  /// Whether all are finite, and within `kOutlierRatio` of their total.
  bool is_even;
};

/// Tiles in the transformed domain, as [tile][point][channel].
struct LinePoints {
  int points = 0;
  float* data = nullptr;
  int64_t point_stride = 0;  ///< Leaves room for the channels, rounded up to `kPanelWidth`.
  int64_t tile_stride = 0;
};

/// `zero_pixel` has a zero for each input channel.
void transform_line_inputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                           const float* zero_pixel, const LinePoints& to, TileEnergy* energies);

/// Also applies the whole epilogue. Each tile begins at 0, and one that ends there is left alone.
/// It overwrites `from`.
void transform_line_outputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                            const LinePoints& from);

}  // namespace kiln::cpu
