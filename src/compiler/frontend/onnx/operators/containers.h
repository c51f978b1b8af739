#pragma once

#include "compiler/frontend/region.h"

// These look through `region` at how the sequence was made, and often need no sequence at all.

namespace kiln::frontend::onnx {

/// An int64 scalar.
Value length_of(Value sequence, Region& region);

/// `position` is an int64 scalar.
Value item_at(Value sequence, Value position, Region& region);

}  // namespace kiln::frontend::onnx
