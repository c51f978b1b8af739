#include "compiler/ops/index.h"

#include "compiler/autodiff/builders.h"
#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln {
namespace {

void backward(const GatherElements& op, Backward& back) {
  back.give(0, back.graph().add(ScatterElements{op.axis, Combine::kAdd},
                                {zeros_like(back.input(0)), back.input(1), back.gradient()}));
}

void backward(const GatherNd& op, Backward& back) {
  Graph& graph = back.graph();
  const Value indices = cast(back.input(1), DType::kInt64);
  Dims column = indices.shape();
  column.back() = 1;
  // A scatter has no batch axes, so they become coordinates.
  Values coordinates;
  for (int axis = 0; axis < op.batch_axes; ++axis) {
    coordinates.push_back(
        expand(positions_along(graph, column[axis], axis, indices.rank()), column));
  }
  coordinates.push_back(indices);
  back.give(0, graph.add(ScatterNd{Combine::kAdd},
                         {zeros_like(back.input(0)), concat(coordinates, -1), back.gradient()}));
}

Op matching_gather(const ScatterElements& op) { return GatherElements{op.axis}; }
Op matching_gather(const ScatterNd& /*op*/) { return GatherNd{}; }

template <class Scatter>
void backward_scatter(const Scatter& op, Backward& back) {
  Graph& graph = back.graph();
  const Value g = back.gradient();
  const Value updates = back.input(2);
  const auto read = [&](Value x) { return graph.add(matching_gather(op), {x, back.input(1)}); };
  const auto write = [&](Combine combine, Value x, Value values) {
    Scatter changed = op;
    changed.combine = combine;
    return graph.add(changed, {x, back.input(1), values});
  };
  switch (op.combine) {
    case Combine::kMul: return;
    case Combine::kAdd: back.give(0, g); return back.give(2, read(g));
    case Combine::kReplace: {
      back.give(0, write(op.combine, g, zeros_like(updates)));
      // Of several updates to one place, only the last counts.
      const Value order = reshape(iota(graph, updates.type().size()), updates.shape());
      const Value last = read(write(op.combine, filled(graph, g.shape(), 0, order.dtype()), order));
      return back.give(2, only_where(equal(last, order), read(g)));
    }
    case Combine::kMax:
    case Combine::kMin: {
      // Those that tie share equally.
      const Value kept = cast(equal(back.input(0), back.output()), g.dtype());
      const Value won = cast(equal(updates, read(back.output())), g.dtype());
      const Value share = g / write(Combine::kAdd, kept, won);
      back.give(0, share * kept);
      return back.give(2, read(share) * won);
    }
  }
}

}  // namespace

GradientRules index_rules() {
  return {
      rule<GatherElements, backward>(),
      rule<GatherNd, backward>(),
      rule<ScatterElements, backward_scatter>(),
      rule<ScatterNd, backward_scatter>(),
  };
}

}  // namespace kiln
