#pragma once

#include "ir/graph.h"
#include "opset/integer_linear.h"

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

}  // namespace kiln
