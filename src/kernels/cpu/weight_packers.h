#pragma once

#include "common/op_defs/cpu/float.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/interface/kernel.h"

namespace kiln::cpu {

/// From (height, width) or (depth, height, width).
Extent extent_of(IntsView sides);

ConvFilter conv_filter(const FilterFormat& format);
/// Throws unless the algorithm suits the filter.
ConvAlgorithm conv_algorithm(const FilterFormat& format);
/// The one that this processor packs for and runs.
ConvAlgorithm running_algorithm(const FilterFormat& format);

/// For `PackMatrix` and `PackFilter`: the compiler runs them on constants, and a device on the
/// rest.
const KernelList& packing_kernels();

}  // namespace kiln::cpu
