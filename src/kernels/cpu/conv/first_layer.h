#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// Direct convolution of an image of very few channels, as in a network's first layer. Its windows
// are too short for the runs of `WindowMatrix`, so the input under a piece of an output line is
// laid out as padded planes, in which each tap is a fixed distance from its pixel.

namespace kiln::cpu {

/// Whether `FirstLayerRunner` takes this convolution, which it then does faster than a GEMM.
bool is_first_layer(const ConvParams& conv);

void convolve_first_layer(const ConvParams& conv, Workspace& workspace);

/// Runs a first-layer convolution piece by piece. It takes all but the output's address from
/// `conv`.
class FirstLayerRunner {
 public:
  FirstLayerRunner(const ConvParams& conv, Workspace& workspace);

  /// Computes the pixels [begin, end) of a line, counted through the batch. `output` is for pixel 0
  /// of that line.
  void run(int64_t line, int64_t begin, int64_t end, float* output, int worker) const;

 private:
  void lay_out(int64_t line, int64_t first_pixel, int64_t pixels, float* planes) const;

  const ConvParams& conv_;
  int64_t plane_stride_;
  /// For each row of the packed filter, where the planes hold the first pixel's factor.
  int64_t* tap_offsets_;
  PerWorker<float> planes_;
};

}  // namespace kiln::cpu
