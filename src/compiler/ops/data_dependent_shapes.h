#pragma once

#include "common/op_defs/data_dependent_shapes.h"
#include "compiler/ir/graph.h"

// Types that stand for several values: a container's items, or what branches and iterations give.
// While such a type is worked out, even a plain tensor's may have `Type::kVaries` in its shape.

namespace kiln {

/// The type of a container that is known to hold no tensor, and so has yet to take a shape. It is
/// told from one whose tensors may have any rank by being unranked with a shape that is not empty.
Type vacant(Type type);
bool is_vacant(const Type& type);

/// `a`, with a shape that covers `b`'s too.
Type covering(Type a, const Type& b);

/// Whether `size` has no symbol from `first_symbol` on. Symbols are numbered as they are made, so
/// this tells whether a size means something outside a region.
bool predates(const Dim& size, int first_symbol);
/// Lets each size vary that does not predate `first_symbol`.
Type without_symbols_from(int first_symbol, Type type);

/// Gives a plain tensor a fresh symbol for each size that varies.
Type with_new_sizes(Graph& graph, Type type);

/// For an op with these results, which binds the symbols from `first_symbol` on.
DataDependentShapes late_shapes(const Types& results, int first_symbol);
/// `type`, with the shape of result `index`.
Type with_data_dependent_shape(Type type, const DataDependentShapes& shapes, size_t index);

}  // namespace kiln
