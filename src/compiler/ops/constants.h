#pragma once

#include <optional>

#include "compiler/ir/graph.h"

namespace kiln {

Value scalar(Graph& graph, double value, DType dtype);
/// A scalar of the same element type as `like`.
Value scalar_like(Value like, double value);
/// An int64 vector.
Value ints_constant(Graph& graph, const Ints& values);
Value filled(Graph& graph, const Dims& shape, double value, DType dtype);

/// If `x` is a constant with one element, of any rank and any real type.
std::optional<double> scalar_value(Value x);

}  // namespace kiln
