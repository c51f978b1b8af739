#include "compiler/frontend/expect.h"

namespace kiln::frontend {
namespace {

/// Relates each axis of `x` to one of the last axes of `shape`.
void require_axes(Relation relation, Value x, const Dims& shape, std::string_view name) {
  const size_t skipped = shape.size() - x.rank();
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.graph().require(relation, x.dim(axis), shape[skipped + axis],
                      fmt::format("axis {} of '{}' and the expected size", axis, name));
  }
}

}  // namespace

void expect_float(Value x, std::string_view name) {
  if (x && !is_float(x.dtype())) fail("'{}' must hold floats, but is {}", name, x.type().text());
}

void expect_integer(Value x, std::string_view name) {
  if (x && !is_integer(x.dtype())) {
    fail("'{}' must hold integers, but is {}", name, x.type().text());
  }
}

void expect_rank(Value x, int rank, std::string_view name) {
  if (x && x.rank() != rank) fail("'{}' must have rank {}, but is {}", name, rank, x.type().text());
}

void expect_shape(Value x, const Dims& shape, std::string_view name) {
  if (!x) return;
  if (x.rank() != std::ssize(shape)) {
    fail("'{}' must have the shape {}, but is {}", name, shape_text(shape), x.type().text());
  }
  require_axes(Relation::kEqual, x, shape, name);
}

void expect_broadcasts_to(Value x, const Dims& shape, std::string_view name) {
  if (!x) return;
  if (x.rank() > std::ssize(shape)) {
    fail("'{}' must broadcast to {}, but is {}", name, shape_text(shape), x.type().text());
  }
  require_axes(Relation::kBroadcastsTo, x, shape, name);
}

Dim exact_quotient(Graph& graph, const Dim& size, const Dim& parts, std::string_view what) {
  Dim quotient = floor_div(size, parts);
  graph.require(Relation::kEqual, size, quotient * parts,
                fmt::format("{} and a multiple of {}", what, parts.text()));
  return quotient;
}

}  // namespace kiln::frontend
