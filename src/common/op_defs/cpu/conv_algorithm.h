#pragma once

#include <cstdint>

namespace kiln {

/// How the cpu backend computes a float convolution. Each has its own format of weights.
enum class ConvAlgorithm : uint8_t {
  kDirect = 0,         ///< Any filter.
  kDepthwise = 1,      ///< Any filter, with a lane for each output channel. It suits narrow groups.
  kWinograd2 = 2,      ///< F(2x2, 3x3), with no stride or dilation. Weights grow by 16/9.
  kWinograd4 = 3,      ///< F(4x4, 3x3): likewise. Weights grow by 4.
  kPixelFolded = 4,    ///< One group of few outputs, no dilation: adjacent pixels share a vector.
  kWinogradWidth = 5,  ///< F(4, r) along one axis alone. Weights grow by up to 3.
  kWinogradHeight = 6,
  kWinogradDepth = 7,
  kDirectBfloat16 = 8,  ///< Any filter. It multiplies in bfloat16.
};

}  // namespace kiln
