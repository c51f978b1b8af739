#pragma once

#include "common/op_defs/index.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/suppression.h"
#include "kernels/interface/kernel.h"

// The portable kernels that tuned ones call for the cases that they lack.

namespace kiln::portable {

void arg_extreme(const ArgExtreme& op, KernelCall& call);
void top_k(const TopK& op, KernelCall& call);
void non_max_suppression(const NonMaxSuppression& op, KernelCall& call);
void quantize(const Quantize& op, KernelCall& call);
void dequantize(const Dequantize& op, KernelCall& call);

}  // namespace kiln::portable
