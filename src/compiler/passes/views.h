#pragma once

#include "common/op_defs/fused.h"
#include "compiler/ir/graph.h"

namespace kiln {

struct Strided {
  Value base;
  StridedView view;
};

/// Describes `x` as a view of an earlier value, past the transposes, reshapes, slices and
/// broadcasts between them. With `contiguous_rows`, only as far as its last stride stays 1.
Strided find_view(Value x, bool contiguous_rows);

}  // namespace kiln
