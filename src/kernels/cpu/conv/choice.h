#pragma once

#include "kernels/cpu/conv/conv.h"

namespace kiln::cpu {

/// The fastest algorithm for one image with an output of this size, given that the weights come
/// from main memory. A side of 0 is unknown. `keeps_weights` rules out Winograd's larger weights.
ConvAlgorithm choose_conv_algorithm(const ConvFilter& filter, Extent output,
                                    bool keeps_weights = false);

/// How many times as fast as float32's a bfloat16 GEMM must be, for `kDirectBfloat16` to beat this
/// algorithm.
double bfloat16_break_even(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output);

bool is_winograd(ConvAlgorithm algorithm);

/// The arithmetic for one image, in the time of one multiply-add of a large GEMM.
double conv_work(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output);

}  // namespace kiln::cpu
