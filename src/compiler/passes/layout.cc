#include "compiler/passes/layout.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ops/integer_linear.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/sampling.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/summary.h"
#include "compiler/ops/window.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

/// A value that is `transpose(source, perm)`.
struct Transposed {
  Value source;
  Ints perm;
};

template <class T>
std::optional<Op> channels_last_form(const Node& node) {
  const T* op = node.op().as<T>();
  if (!op || op->channels_last) return std::nullopt;
  T changed = *op;
  changed.channels_last = true;
  return changed;
}

/// The op that does to `transposed.source` what the node does to its transpose, if the op treats
/// all axes alike and keeps the rank.
std::optional<Op> commuted(const Node& node, const Ints& perm) {
  const Op& op = node.op();
  if (converts_per_tensor(node)) return op;
  const Ints inverse = inverse_permutation(perm);
  if (const auto* slice = op.as<Slice>()) {
    return Slice{pick(slice->starts, inverse), pick(slice->steps, inverse),
                 pick(slice->shape, inverse)};
  }
  if (const auto* pad = op.as<Pad>()) {
    return Pad{pad->mode, pick(pad->before, inverse), pick(pad->after, inverse)};
  }
  if (const auto* reduce = op.as<Reduce>()) {
    Ints axes = pick(perm, reduce->axes);
    std::ranges::sort(axes);
    return Reduce{reduce->fn, axes};
  }
  if (const auto* softmax = op.as<Softmax>()) return Softmax{perm[softmax->axis], softmax->log};
  if (const auto* resample = op.as<Resample>()) {
    Resample moved = *resample;
    moved.axis = perm[moved.axis];
    return moved;
  }
  return std::nullopt;
}

std::optional<Transposed> sink_through_gather(const Gather& op, Value indices,
                                              const Transposed& x) {
  const int64_t axis = x.perm[op.axis];
  Ints perm;
  for (const int64_t from : x.perm) {
    if (from != axis) perm.push_back(from < axis ? from : from + indices.rank() - 1);
    for (int i = 0; from == axis && i < indices.rank(); ++i) perm.push_back(axis + i);
  }
  return Transposed{gather(x.source, indices, axis), perm};
}

/// Possible where the axes that the reshape merges are also neighbors in the source. If they lie
/// there in another order, as in a channel shuffle, they are put in order first.
std::optional<Transposed> sink_through_reshape(const Dims& from, const Dims& to,
                                               const Transposed& x) {
  auto groups = group_axes(from, to);
  if (!groups) return std::nullopt;
  const Dims source = x.source.shape();
  Ints shuffle = axis_range(0, x.source.rank());
  for (const AxisGroup& group : *groups) {
    const Ints axes = pick(x.perm, group.from);
    const auto [first, last] = std::ranges::minmax(axes);
    Ints places = axis_range(first, last + 1);
    std::erase_if(places, [&](int64_t axis) { return source[axis] == 1; });
    if (places.size() != axes.size()) return std::nullopt;
    for (size_t i = 0; i < axes.size(); ++i) shuffle[places[i]] = axes[i];
  }
  std::ranges::sort(*groups, {}, [&](const AxisGroup& group) { return x.perm[group.from[0]]; });
  // Axes of size 1 can go anywhere.
  Ints order = axis_range(0, std::ssize(to));
  std::erase_if(order, [&](int64_t axis) { return to[axis] != 1; });
  for (const AxisGroup& group : *groups)
    order.insert(order.end(), group.to.begin(), group.to.end());
  return Transposed{reshape(simplest_transpose(x.source, shuffle), pick(to, order)),
                    inverse_permutation(order)};
}

/// What a value reaches through the ops that a transpose can sink through.
enum class Destination : uint8_t { kNothing, kTranspose, kChannelsLastOp };
using Destinations = std::unordered_map<const Node*, Destination>;

Destinations find_destinations(const Graph& graph) {
  Destinations found;
  for (auto position = graph.end(); position != graph.begin();) {
    const Node& node = *--position;
    if (node.output_count() != 1 || node.inputs().empty()) continue;
    const Op& op = node.op();
    const bool takes_all = is_elementwise(op) || op.as<Concat>();
    Destination reached = Destination::kNothing;
    if (op.is_any<Conv, ConvInteger, InstanceNorm>()) {
      reached = Destination::kChannelsLastOp;
    } else if (const auto* moved = op.as<Transpose>()) {
      const bool to_last =
          moved->perm.size() > 2 && moved->perm == channels_last_order(node.output().rank());
      reached = to_last ? Destination::kChannelsLastOp : Destination::kTranspose;
    } else if (takes_all || converts_per_tensor(node) ||
               op.is_any<Slice, Pad, Reduce, Softmax, Resample, Pool, Reshape, Gather>()) {
      reached = found[&node];
    }
    for (const Value input : std::span(node.inputs()).first(takes_all ? node.inputs().size() : 1)) {
      if (input) found[&input.node()] = std::max(found[&input.node()], reached);
    }
  }
  return found;
}

/// Visits each of the graph's own nodes once, so no transpose can travel back and forth.
class LayoutChange {
 public:
  LayoutChange(Graph& graph, FunctionRef<bool(const Node&)> wants)
      : graph_(graph), wants_(wants), destinations_(find_destinations(graph)) {}

  void run() {
    for (auto position = graph_.begin(); position != graph_.end();) {
      Node& node = *position++;
      if (node.output_count() != 1 || !node.input(0) || !node.new_sizes().empty()) continue;
      graph_.insert_before(node);
      const std::optional<Transposed> result =
          with_context([&] { return node.origin().text(); }, [&] { return converted(node); });
      if (!result) continue;
      // Even one that moves nothing goes on sinking, so that biases stay next to their layers.
      const Value restored = transpose(result->source, result->perm);
      if (restored.match<Transpose>()) sinking_.insert(&restored.node());
      graph_.replace_uses(node.output(), restored);
      if (result->source.name().empty())
        result->source.set_name(node.output().name(), result->perm);
      graph_.erase(node);
    }
    graph_.insert_at_end();
  }

 private:
  std::optional<Transposed> sinking(Value value) const {
    if (!sinking_.contains(&value.node())) return std::nullopt;
    return Transposed{value.node().input(0), value.node().op().as<Transpose>()->perm};
  }

  Destination destination(const Node& node) const {
    const auto found = destinations_.find(&node);
    return found == destinations_.end() ? Destination::kNothing : found->second;
  }

  /// Applies `op` to `x` and the node's other inputs.
  Value with_first_input(const Op& op, const Node& node, Value x) const {
    Values inputs = node.inputs();
    inputs[0] = x;
    return graph_.add(op, inputs);
  }

  std::optional<Transposed> converted(const Node& node) const {
    for (const auto form : {channels_last_form<Conv>, channels_last_form<ConvInteger>,
                            channels_last_form<Pool>, channels_last_form<InstanceNorm>}) {
      const std::optional<Op> op = form(node);
      if (!op || !wants_(node)) continue;
      const Ints to_last = channels_last_order(node.output().rank());
      return Transposed{with_first_input(*op, node, simplest_transpose(node.input(0), to_last)),
                        inverse_permutation(to_last)};
    }

    const Op& op = node.op();
    if (is_elementwise(op) || op.as<Concat>()) return sink_through_all_inputs(node);
    const std::optional<Transposed> x = sinking(node.input(0));
    if (const auto* outer = op.as<Transpose>()) {
      if (x) return Transposed{x->source, pick(x->perm, outer->perm)};
      // The model's own move to channels first may cancel against one further on.
      const int rank = node.output().rank();
      if (rank > 2 && outer->perm == inverse_permutation(channels_last_order(rank)) &&
          destination(node) == Destination::kChannelsLastOp) {
        return Transposed{node.input(0), outer->perm};
      }
    }
    if (!x) return std::nullopt;
    // A transpose that will not cancel is cheaper before the image is enlarged.
    const auto resize = node.output().match<Resample>();
    if (resize && destination(node) == Destination::kNothing && usually_grows(*resize))
      return std::nullopt;
    if (op.as<Summarize>()) return Transposed{with_first_input(op, node, x->source), {0}};
    if (const auto* gather = op.as<Gather>())
      return sink_through_gather(*gather, node.input(1), *x);
    if (op.as<Reshape>())
      return sink_through_reshape(node.input(0).shape(), node.output().shape(), *x);
    if (const std::optional<Op> moved = commuted(node, x->perm)) {
      return Transposed{with_first_input(*moved, node, x->source), x->perm};
    }
    return std::nullopt;
  }

  std::optional<Transposed> sink_through_all_inputs(const Node& node) const {
    const Type result = node.output().type();
    const auto* joined = node.op().as<Concat>();
    // The transpose that leads must not grow by broadcasting on its way.
    const auto may_lead = [&](Value input) {
      if (!sinking(input) || input.rank() != result.rank()) return false;
      return joined || std::ranges::count(input.shape(), 1) == std::ranges::count(result.shape, 1);
    };
    const auto leader = std::ranges::find_if(node.inputs(), may_lead);
    if (leader == node.inputs().end()) return std::nullopt;

    const Ints perm = leader->node().op().as<Transpose>()->perm;
    Values inputs;
    for (const Value input : node.inputs()) {
      inputs.push_back(input.rank() == 0 ? input
                                         : simplest_transpose(with_rank(input, result.rank()),
                                                              inverse_permutation(perm)));
    }
    return Transposed{graph_.add(joined ? Concat{perm[joined->axis]} : node.op(), inputs), perm};
  }

  Graph& graph_;
  FunctionRef<bool(const Node&)> wants_;
  Destinations destinations_;
  /// The transposes that this pass made. It erases none of them.
  std::unordered_set<const Node*> sinking_;
};

}  // namespace

void use_channels_last(Graph& graph, FunctionRef<bool(const Node&)> wants) {
  LayoutChange(graph, wants).run();
}

}  // namespace kiln
