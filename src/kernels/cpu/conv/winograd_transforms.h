#pragma once

#include <cstdint>

#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/gemm/blocking.h"

namespace kiln::cpu {

/// F(2,3) samples its polynomials at 0, 1, -1 and infinity. F(4,3) samples at 0, a, -a, b, -b and
/// infinity, with these for a and b: they lose fewer bits than 1 and 2, and their powers are exact.
inline constexpr float kWinogradA = 0.625f;
inline constexpr float kWinogradB = 1.5f;

/// The side of the square of output pixels that one tile yields.
inline int64_t winograd_tile_side(ConvAlgorithm algorithm) {
  return algorithm == ConvAlgorithm::kWinograd4 ? 4 : 2;
}

/// A run of tiles in the transformed domain: for each sample point, a matrix of tiles by channels.
/// Tiles are counted through the batch in the order [image][z][y][x]. Inputs have the channels of
/// each plane under the tile, one after another.
struct WinogradTiles {
  IndexRange tiles;
  float* data = nullptr;     ///< Where the run's first tile starts.
  int64_t point_stride = 0;  ///< Leaves room to round the last channels up to `kPanelWidth`.
  int64_t tile_stride = 0;
};

/// What all of a convolution's runs of tiles share.
struct WinogradJob {
  const ConvParams& conv;
  /// A zero for each input channel.
  const float* zero_pixel;
  /// For each tile: see `outliers.h`.
  bool* has_outlier;
};

/// Also sets `has_outlier`.
void transform_winograd_input(const WinogradJob& job, const WinogradTiles& to);

/// Also applies the whole epilogue. It leaves the outputs of tiles with an outlier untouched.
void transform_winograd_output(const WinogradJob& job, const WinogradTiles& from);

}  // namespace kiln::cpu
