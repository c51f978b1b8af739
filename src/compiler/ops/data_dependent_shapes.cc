#include "compiler/ops/data_dependent_shapes.h"

#include <algorithm>

namespace kiln {

Type vacant(Type type) {
  type.ranked = false;
  type.shape = {0};
  return type;
}

bool is_vacant(const Type& type) { return !type.ranked && !type.shape.empty(); }

Type covering(Type a, const Type& b) {
  if (is_vacant(b)) return a;
  if (is_vacant(a)) {
    a.ranked = b.ranked;
    a.shape = b.shape;
  } else if (!a.ranked || !b.ranked || a.rank() != b.rank()) {
    a.ranked = false;
    a.shape.clear();
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) a.shape[axis] = Type::kVaries;
  }
  return a;
}

bool predates(const Dim& size, int first_symbol) {
  return size.is_constant() || size.symbols().back() < first_symbol;
}

Type without_symbols_from(int first_symbol, Type type) {
  for (Dim& size : type.shape) {
    if (!predates(size, first_symbol)) size = Type::kVaries;
  }
  return type;
}

Type with_new_sizes(Graph& graph, Type type) {
  if (!type.is_tensor()) return type;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.shape[axis] != Type::kVaries) continue;
    type.shape[axis] = graph.new_size(fmt::format("axis {} of a result", axis));
  }
  return type;
}

DataDependentShapes late_shapes(const Types& results, int first_symbol) {
  DataDependentShapes shapes;
  Dims& symbols = shapes.new_sizes.symbols;
  for (const Type& type : results) {
    DataDependentShapes::Shape shape{type.dtype, type.ranked, type.shape,
                                     Ints(type.rank(), DataDependentShapes::kKnown)};
    for (int axis = 0; axis < type.rank(); ++axis) {
      const Dim& size = type.shape[axis];
      if (predates(size, first_symbol)) continue;
      KILN_ASSERT(type.is_tensor() && size.symbol_id());
      shape.sizes[axis] = 0;
      shape.symbols[axis] = std::ranges::find(symbols, size) - symbols.begin();
      if (shape.symbols[axis] == std::ssize(symbols)) symbols.push_back(size);
    }
    shapes.results.push_back(std::move(shape));
  }
  return shapes;
}

Type with_data_dependent_shape(Type type, const DataDependentShapes& shapes, size_t index) {
  const DataDependentShapes::Shape& shape = shapes.results.at(index);
  type.ranked = shape.ranked;
  type.shape = shape.sizes;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const int64_t symbol = shape.symbols[axis];
    if (symbol != DataDependentShapes::kKnown) type.shape[axis] = shapes.new_sizes.symbols[symbol];
  }
  return type;
}

}  // namespace kiln
