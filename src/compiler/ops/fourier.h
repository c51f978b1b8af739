#pragma once

#include "common/op_defs/fourier.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Dft& op, TypeRules& rules);

/// Transforms along any axis but the last.
Value dft(const Dft& op, Value x, int64_t axis);

}  // namespace kiln
