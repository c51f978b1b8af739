#pragma once

#include "ir/graph.h"
#include "opset/quantize.h"

namespace kiln {

Types infer(const Quantize& op, TypeRules& rules);
Types infer(const Dequantize& op, TypeRules& rules);

/// The zero point may be null. The axis may be negative, and a scale or zero point with one
/// element may have any rank.
Value quantize(Quantize op, Value x, Value scale, Value zero_point);
Value dequantize(Dequantize op, Value x, Value scale, Value zero_point);

}  // namespace kiln
