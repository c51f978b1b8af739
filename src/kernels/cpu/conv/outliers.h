#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// Winograd's transforms mix all of a tile's pixels, so one that is NaN, infinite or far larger than
// the rest would spoil outputs whose windows lack it. Such tiles are computed directly instead.

namespace kiln::cpu {

/// Energies are sums of squares. An output's rounding error follows the energy of its whole tile,
/// which is up to 4 times that of its window. Up to this ratio, the error is at most 16 times the
/// usual.
inline constexpr float kOutlierRatio = 1024;
/// Sums start here, since subnormal ones would be slow.
inline constexpr float kNoEnergy = 1e-36f;

/// Whether a tile's energy is too large for a window of so many elements.
inline bool drowns_window(float tile, float window, int64_t elements) {
  // Zeros have no scale of their own, so they count as values of about 1.
  if (window < kNoEnergy * 1e6f) window = static_cast<float>(elements);
  return !(tile < kOutlierRatio * window);
}

/// Computes the output pixels whose mark is set, each from its own window alone. `weights` are in
/// the direct format.
void convolve_marked(ConvParams conv, const float* weights, const bool* marks,
                     Workspace& workspace);

}  // namespace kiln::cpu
