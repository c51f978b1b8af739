#pragma once

#include <string>

#include "onnx/region.h"

namespace kiln::onnx {

/// Says which of the model's inputs keep `value` from being known at compile time, and what to do.
/// If there are any, the text ends with "freeze 'a', 'b' (--freeze NAME=FILE)", which scripts read.
std::string remedy_for_value(Value value, const Region& region);

/// The same, for sizes.
std::string remedy_for_sizes(const Dims& sizes, const Region& region);

}  // namespace kiln::onnx
