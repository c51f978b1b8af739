#pragma once

#include "ir/graph.h"
#include "opset/fourier.h"

namespace kiln {

Types infer(const Dft& op, TypeRules& rules);

/// Transforms along any axis but the last.
Value dft(const Dft& op, Value x, int64_t axis);

}  // namespace kiln
