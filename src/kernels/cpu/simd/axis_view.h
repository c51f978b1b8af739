#pragma once

#include <cstdint>

#include "common/base/workspace.h"

namespace kiln::cpu {

/// A dense tensor seen as [outer, length, inner], for kernels that work along the middle axis.
struct AxisView {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

/// The part of a view at one outer index and some consecutive inner ones.
struct AxisStrip {
  static constexpr int64_t kMaxColumns = 256;

  int64_t outer;
  int64_t first_column;
  int64_t columns;

  int64_t offset(const AxisView& view) const {
    return outer * view.length * view.inner + first_column;
  }
};

/// Calls `body(begin, end)` in parallel for ranges that cover `rows`, each of `length` elements.
void for_row_ranges(int64_t rows, int64_t length, Workspace& workspace,
                    FunctionRef<void(int64_t begin, int64_t end)> body);

/// Calls `body` in parallel for strips that cover the view. Their width depends on the workers.
void for_each_strip(const AxisView& view, Workspace& workspace, FunctionRef<void(AxisStrip)> body);

}  // namespace kiln::cpu
