#pragma once

#include "common/op_defs/integer_linear.h"
#include "compiler/ir/graph.h"
#include "compiler/ops/quantize.h"

namespace kiln {

Types infer(const MatMulInteger& op, TypeRules& rules);
Types infer(const ConvInteger& op, TypeRules& rules);

Value decompose(const MatMulInteger& op, const Values& inputs);
Value decompose(const ConvInteger& op, const Values& inputs);

/// An int8 or uint8 tensor that stands for `values - zero_point`.
struct ShiftedBytes {
  Value values;
  /// Null, or of the same type, and broadcasts against `values`.
  Value zero_point;

  Value difference(DType dtype) const;
};

/// As `matmul`, so either operand may be a vector.
Value integer_matmul(const ShiftedBytes& a, const ShiftedBytes& b);
Value integer_conv(const Conv& op, const ShiftedBytes& x, const ShiftedBytes& filter);

/// The real product, from exact sums. The scale and the zero point of `a` have one element, and
/// those of `b` may have one for each column.
Value scaled_integer_matmul(const Quantized& a, const Quantized& b);

}  // namespace kiln
