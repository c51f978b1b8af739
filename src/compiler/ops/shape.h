#pragma once

#include "common/op_defs/shape.h"
#include "compiler/ir/graph.h"

// Builders take negative axes, and return their operand where they would change nothing.

namespace kiln {

Types infer(const Reshape& op, TypeRules& rules);
Types infer(const Transpose& op, TypeRules& rules);
Types infer(const Expand& op, TypeRules& rules);
Types infer(const Tile& op, TypeRules& rules);
Types infer(const Slice& op, TypeRules& rules);
Types infer(const Concat& op, TypeRules& rules);
Types infer(const Pad& op, TypeRules& rules);
Types infer(const Gather& op, TypeRules& rules);

/// Sizes are literal: 0 and -1 have no special meaning.
Value reshape(Value x, Dims shape);
/// `axes` are positions in the result.
Value unsqueeze(Value x, const Ints& axes);
Value squeeze(Value x, const Ints& axes);
/// Puts axes of size 1 in front.
Value with_rank(Value x, int rank);
/// Merges the axes in [begin, end) into one.
Value flatten(Value x, int64_t begin, int64_t end);
/// Shapes a vector so that it broadcasts along `axis` of a tensor of `rank` axes.
Value along_axis(Value vector, int64_t axis, int rank);

Value transpose(Value x, Ints perm);
Value swap_axes(Value x, int64_t first, int64_t second);
Value expand(Value x, Dims shape);
Value tile(Value x, Dims repeats);
Value slice(Value x, int64_t axis, const Dim& start, const Dim& count, const Dim& step = 1);
Value concat(const Values& parts, int64_t axis);
/// Without `fill`, constant padding is zeros.
Value pad(Value x, Dims before, Dims after, Pad::Mode mode = Pad::Mode::kConstant, Value fill = {});
Value gather(Value x, Value indices, int64_t axis);

}  // namespace kiln
