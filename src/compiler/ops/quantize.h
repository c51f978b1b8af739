#pragma once

#include "common/op_defs/quantize.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Quantize& op, TypeRules& rules);
Types infer(const Dequantize& op, TypeRules& rules);
Types infer(const FakeQuantizeRows& op, TypeRules& rules);

Value decompose(const FakeQuantizeRows& op, const Values& inputs);

/// The zero point may be null. The axis may be negative, and a scale or zero point with one
/// element may have any rank.
Value quantize(Quantize op, Value x, Value scale, Value zero_point);
Value dequantize(Dequantize op, Value x, Value scale, Value zero_point);

/// The operands of a `Dequantize`.
struct Quantized {
  Value values;
  Value scale;
  Value zero_point;
};

/// Lays the unsigned type `to` over the range of `x`, or of each slice along its first axis, once
/// that is widened to include 0.
Quantized quantize_by_range(Value x, DType to, bool per_row);

}  // namespace kiln
