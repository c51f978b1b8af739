#include "compiler/frontend/loop_builder.h"

#include <limits>

#include "compiler/frontend/errors.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/containers.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/data_dependent_shapes.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend {
namespace {

Value or_true(Value condition, Graph& graph) {
  return condition ? as_condition(condition) : scalar(graph, 1, DType::kBool);
}

Value add_carried_input(Graph& body, Type type) {
  UnbackedSymbols sizes;
  for (int axis = 0; type.is_tensor() && axis < type.rank(); ++axis) {
    if (type.shape[axis] != Type::kVaries) continue;
    type.shape[axis] = body.new_size(fmt::format("axis {} of a carried value", axis));
    sizes.symbols.push_back(type.shape[axis]);
  }
  return body.add_input(std::move(type), {}, std::move(sizes));
}

/// A type that covers both `type` and `next`, which an iteration makes of it.
Type loosened(Type type, Type next, const Graph& body, int first_symbol) {
  type.optional = next.optional = type.optional || next.optional;
  if (!same_but_for_shape(type, next) || (type.is_tensor() && type.rank() != next.rank())) {
    refuse("a carried value must keep its type and rank, but an iteration turns {} into {}",
           type.text(), next.text());
  }
  // The body may have learned another form of a size.
  for (int axis = 0; type.rank() == next.rank() && axis < type.rank(); ++axis) {
    if (body.facts().resolve(type.shape[axis]) == next.shape[axis])
      next.shape[axis] = type.shape[axis];
  }
  return covering(std::move(type), without_symbols_from(first_symbol, std::move(next)));
}

/// One try at the body, for carried values of given types.
class Draft {
 public:
  Draft(Region& outer, const Types& carried, LoopBody body)
      : outer_(outer),
        first_symbol_(outer.graph().facts().symbol_count()),
        region_(&outer),
        carried_(carried) {
    Graph& graph = region_.graph();
    const Value iteration = graph.add_input({DType::kInt64});
    Values inputs;
    for (const Type& type : carried) inputs.push_back(add_carried_input(graph, type));
    try {
      step_ = body(region_, iteration, inputs);
    } catch (const RanksDiffer& error) {
      throw Refusal(error.what(), error.needs);  // What follows the loop cannot move into its body.
    }
    if (step_.results.size() < carried.size()) fail("its body has too few outputs");
    step_.condition = or_true(step_.condition, graph);
  }

  bool changes_a_rank() const {
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (carried_[i].is_tensor() && carried_[i].rank() != step_.results[i].rank()) return true;
    }
    return false;
  }

  Types next_types() const {
    Types types;
    for (size_t i = 0; i < carried_.size(); ++i) {
      types.push_back(
          loosened(carried_[i], step_.results[i].type(), region_.graph(), first_symbol_));
    }
    return types;
  }

  Values finish(const LoopStart& start) {
    Graph& graph = outer_.graph();
    Types types = carried_;
    if (step_.results.size() > types.size()) add_collected_types(start, types);
    for (Type& type : types) type = with_new_sizes(graph, type);

    Values outputs = {step_.condition};
    Values operands = {start.limit, start.condition};
    outputs.insert(outputs.end(), step_.results.begin(), step_.results.end());
    operands.insert(operands.end(), start.carried.begin(), start.carried.end());
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (!carried_[i].optional) continue;
      outputs[1 + i] = make_optional(outputs[1 + i]);
      operands[2 + i] = make_optional(operands[2 + i]);
    }
    Regions regions;
    regions.push_back(region_.finish(outputs));
    operands.insert(operands.end(), region_.captures().begin(), region_.captures().end());

    const Loop op{static_cast<int>(carried_.size()), start.collect,
                  late_shapes(types, first_symbol_)};
    Values results = graph.add_all(op, operands, std::move(regions));
    // A result has the type of the body's output, even where the first value is optional.
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (!step_.results[i].type().optional) results[i] = unwrap(results[i]);
    }
    return results;
  }

 private:
  Dim iteration_count(const LoopStart& start) const {
    const std::optional<Dims> limit = known_sizes(start.limit);
    if (limit && known_truth(start.condition) == true && known_truth(step_.condition) == true) {
      return max(limit->front(), 0);
    }
    return outer_.graph().new_size("the number of iterations");
  }

  void add_collected_types(const LoopStart& start, Types& types) const {
    const bool is_stacked = start.collect == Loop::Collect::kStacked;
    const Dim count = is_stacked ? iteration_count(start) : 0;
    for (const Value tensor : std::span(step_.results).subspan(carried_.size())) {
      if (!tensor.type().is_tensor()) {
        fail("it can only collect tensors, but its body gives {}", tensor.type().text());
      }
      Type& type = types.emplace_back(without_symbols_from(first_symbol_, tensor.type()));
      if (is_stacked) {
        type.shape.insert(type.shape.begin(), count);
      } else {
        type.kind = Kind::kSequence;
      }
    }
  }

  Region& outer_;
  int first_symbol_;
  Region region_;
  Types carried_;
  LoopStep step_;
};

/// Returns nothing if `may_give_up` and an iteration changes the rank of a carried value.
std::optional<Values> build_steady_loop(Region& outer, const LoopStart& start, LoopBody body,
                                        bool may_give_up) {
  Types types;
  for (const Value value : start.carried) types.push_back(value.type());
  // Types only ever loosen, so this ends.
  while (true) {
    Draft draft(outer, types, body);
    if (may_give_up && draft.changes_a_rank()) return std::nullopt;
    Types next = draft.next_types();
    if (next == types) return draft.finish(start);
    types = std::move(next);
  }
}

/// Puts the first iteration before the loop, as a sum that starts from a scalar 0 needs.
Values build_peeled_loop(Region& outer, const LoopStart& start, LoopBody body) {
  KILN_ASSERT(start.collect == Loop::Collect::kStacked);
  Graph& graph = outer.graph();
  const Origin origin = graph.origin();
  const Value zero = size_scalar(graph, 0);
  graph.add_all(Guard{true, "it changes the rank of a carried value, so it must run at least once"},
                {binary(BinaryFn::kAnd, start.condition, less(zero, start.limit))});
  const LoopStep first = body(outer, zero, start.carried);
  graph.set_origin(origin);

  const auto carried = std::span(first.results).first(start.carried.size());
  const LoopStart later{
      start.limit - 1, or_true(first.condition, graph), {carried.begin(), carried.end()}};
  const auto later_body = [&](Region& region, Value iteration, const Values& values) {
    return body(region, iteration + 1, values);
  };
  Values results = build_steady_loop(outer, later, later_body, false).value();
  for (size_t i = carried.size(); i < results.size(); ++i) {
    // After no further iteration, the loop does not know all the sizes of what it collected.
    const Value head = unsqueeze(first.results[i], {0});
    Dims shape = head.shape();
    shape[0] = results[i].dim(0);
    results[i] = concat({head, reshape(results[i], shape)}, 0);
  }
  return results;
}

/// Repeats the body in `outer`, where its sizes and ranks may differ from one iteration to the
/// next. Returns nothing unless the loop is short and the number of iterations is known.
std::optional<Values> build_unrolled_loop(Region& outer, const LoopStart& start, LoopBody body) {
  constexpr double kMaxIterations = 16;
  const double count = scalar_value(start.limit).value_or(0);
  if (count < 1 || count > kMaxIterations || start.collect != Loop::Collect::kStacked)
    return std::nullopt;
  Graph& graph = outer.graph();
  const Origin origin = graph.origin();
  Values carried = start.carried;
  std::vector<Values> collected;
  Value condition = start.condition;
  for (int64_t iteration = 0; iteration < count; ++iteration) {
    const std::optional<bool> goes_on = known_truth(condition);
    if (goes_on == false && iteration > 0) break;
    if (goes_on != true) return std::nullopt;
    const LoopStep step = body(outer, size_scalar(graph, iteration), carried);
    graph.set_origin(origin);
    if (step.results.size() < carried.size()) fail("its body has too few outputs");
    condition = or_true(step.condition, graph);
    std::copy_n(step.results.begin(), carried.size(), carried.begin());
    collected.resize(step.results.size() - carried.size());
    for (size_t i = 0; i < collected.size(); ++i) {
      collected[i].push_back(unsqueeze(step.results[carried.size() + i], {0}));
    }
  }
  for (const Values& slices : collected) carried.push_back(concat(slices, 0));
  return carried;
}

}  // namespace

Values build_loop(Region& outer, LoopStart start, LoopBody body) {
  Graph& graph = outer.graph();
  if (!start.limit) {
    start.limit = reshape(ints_constant(graph, {std::numeric_limits<int64_t>::max()}), {});
  }
  start.condition = or_true(start.condition, graph);
  try {
    std::optional<Values> results = build_steady_loop(outer, start, body, true);
    return results ? *std::move(results) : build_peeled_loop(outer, start, body);
  } catch (const Refusal&) {
    // PyTorch's exporter writes `as_strided` as a loop over a tensor's axes.
    std::optional<Values> results = build_unrolled_loop(outer, start, body);
    if (!results) throw;
    return *std::move(results);
  }
}

}  // namespace kiln::frontend
