#pragma once

#include "kernels/cpu/conv.h"
#include "opset/cpu.h"
#include "package/kernel.h"

namespace kiln::cpu {

ConvFilter conv_filter(const FilterFormat& format);
/// Throws unless the algorithm suits the filter.
ConvAlgorithm conv_algorithm(const FilterFormat& format);

/// For `PackMatrix` and `PackFilter`: the compiler runs them on constants, and a device on the
/// rest.
const KernelList& packing_kernels();

}  // namespace kiln::cpu
