#pragma once

#include "compiler/ops/blocks.h"

namespace kiln::frontend::onnx {

/// A matrix as ONNX Runtime's operators take it: in any shapes, and with its zero points, if it has
/// any, packed as its levels are.
BlockOperands read_block_matrix(const BlockFormat& format, int64_t rows, Value levels, Value scales,
                                Value zero_points);

/// Whether attribute `accuracy_level` permits int8 activations.
inline bool allows_rounding(int64_t accuracy_level) { return accuracy_level == 4; }

}  // namespace kiln::frontend::onnx
