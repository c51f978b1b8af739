#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/conv/conv.h"

// Convolution of each channel by itself, or of narrow groups. The weights are a packed matrix with
// a column for each output channel, and rows in the order [y][input channel of the group][x].

namespace kiln::cpu {

/// Whether it has one channel in each group, and one of the small kernels that `DepthwiseRunner` is
/// tuned for. That takes any flat filter with such groups, but `convolve_lanewise` is then faster.
bool is_common_depthwise(const ConvFilter& filter);

int64_t packed_depthwise_size(const ConvFilter& filter);
void pack_depthwise(const ConvFilter& filter, const float* weights, FilterStrides strides,
                    float* packed);
void convolve_depthwise(const ConvParams& conv, Workspace& workspace);

/// Some pixels of one line of the output, or of a few.
struct DepthwiseLine {
  /// Line `i` of the image is at line `i % input_lines` of `input`, which may thus be a ring.
  const float* input = nullptr;
  int64_t input_lines = 0;
  int64_t y = 0;
  int64_t lines = 1;  ///< At most `DepthwiseRunner::lines_at_once`.
  int64_t begin = 0;
  int64_t end = 0;
  /// Both are for pixel 0 of line `y`.
  float* output = nullptr;
  Epilogue epilogue;
};

/// Runs a depthwise convolution piece by piece. It takes sizes, strides and weights from `conv`.
class DepthwiseRunner {
 public:
  DepthwiseRunner(const ConvParams& conv, Workspace& workspace);

  /// How many lines it is quickest to run together. The results do not depend on it.
  int64_t lines_at_once() const { return lines_at_once_; }

  void run(const DepthwiseLine& line, int worker) const;

 private:
  const ConvParams& conv_;
  int64_t lines_at_once_;
  float* zeros_ = nullptr;
  PerWorker<const float*> tables_;
};

}  // namespace kiln::cpu
