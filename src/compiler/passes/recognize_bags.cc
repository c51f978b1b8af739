#include "compiler/passes/recognize_bags.h"

#include <algorithm>
#include <cstring>

#include "common/op_defs/sizes.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/structure.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/embedding.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

using Rows = EmbeddingBag::Rows;

/// Rows of a table as float32, perhaps each times a weight.
struct TableLookup {
  Value table;
  Value indices;
  /// Columns, for a table of integers.
  Value scales;
  Value offsets;
  /// Of the indices' shape, and then 1.
  Value weights;
};

/// A gather of rows that has one user.
std::optional<TableLookup> match_gather(Value rows) {
  const auto gather = rows.match_sole<Gather>();
  if (!gather || gather->op.axis != 0 || gather->input(0).rank() != 2 ||
      !gather->input(0).dim(1).is_constant()) {
    return std::nullopt;
  }
  return TableLookup{gather->input(0), gather->input(1)};
}

std::optional<TableLookup> match_widened(Value rows, std::initializer_list<DType> stored) {
  const auto cast = rows.match_sole<Cast>();
  if (!cast || std::ranges::count(stored, cast->input(0).dtype()) == 0) return std::nullopt;
  return match_gather(cast->input(0));
}

/// levels[indices] * scales[indices] + offsets[indices], all of constants.
std::optional<TableLookup> match_rowwise(Value rows) {
  const auto sum = match_binary(rows, BinaryFn::kAdd);
  const auto product =
      sum && is_used_once(sum->a) ? match_binary(sum->a, BinaryFn::kMul) : std::nullopt;
  auto lookup = product ? match_widened(product->a, {DType::kUint8, DType::kUint4}) : std::nullopt;
  if (!lookup || !lookup->table.constant() || rows.dtype() != DType::kFloat32) return std::nullopt;
  const auto column_behind = [&](Value x) {
    const auto gather = x.match<Gather>();
    const bool fits = gather && gather->op.axis == 0 && gather->input(1) == lookup->indices &&
                      gather->input(0).constant() &&
                      gather->input(0).shape() == Dims{lookup->table.dim(0), 1};
    return fits ? gather->input(0) : Value();
  };
  lookup->scales = column_behind(product->b);
  lookup->offsets = column_behind(sum->b);
  return lookup->scales && lookup->offsets ? lookup : std::nullopt;
}

std::optional<TableLookup> match_rows(Value rows) {
  if (rows.dtype() != DType::kFloat32 || !is_used_once(rows)) return std::nullopt;
  if (auto lookup = match_gather(rows)) return lookup;
  if (auto lookup = match_widened(rows, {DType::kFloat16, DType::kBfloat16})) return lookup;
  return match_rowwise(rows);
}

std::optional<TableLookup> match_weighted_rows(Value rows) {
  const auto product = match_binary(rows, BinaryFn::kMul);
  if (!product || !is_used_once(rows)) return match_rows(rows);
  for (const auto& [factor, weights] : {*product, Operands{product->b, product->a}}) {
    std::optional<TableLookup> lookup = match_rows(factor);
    if (!lookup || weights.rank() != factor.rank() || weights.dim(-1) != 1) continue;
    lookup->weights = weights;
    return lookup;
  }
  return std::nullopt;
}

Tensor fused_rows(const EmbeddingBag& op, const TableLookup& lookup) {
  const Tensor& levels = *lookup.table.constant();
  const int64_t count = levels.shape()[0];
  Tensor fused(DType::kUint8, {count, op.stored_width()});
  std::ranges::fill(fused.elements<uint8_t>(), 0);
  const int64_t per_byte = op.rows == Rows::kNibbles ? 2 : 1;
  for (int64_t row = 0; row < count; ++row) {
    const uint8_t* from = levels.elements<uint8_t>().data() + row * op.width;
    uint8_t* to = &fused.elements<uint8_t>()[row * op.stored_width()];
    for (int64_t i = 0; i < op.width; ++i) to[i / per_byte] |= from[i] << i % per_byte * 4;
    const std::array trailer = {lookup.scales.constant()->elements<float>()[row],
                                lookup.offsets.constant()->elements<float>()[row]};
    std::memcpy(to + op.stored_width() - sizeof trailer, trailer.data(), sizeof trailer);
  }
  return fused;
}

/// `table` is the lookup's, as a value of the graph that gets the bag.
Value add_bag(const TableLookup& lookup, Value table, bool averages, const Values& operands) {
  Graph& graph = table.graph();
  EmbeddingBag op{.width = table.dim(1).offset(), .averages = averages, .total_rows = table.dim(0)};
  if (lookup.scales) {
    op.rows = table.dtype() == DType::kUint4 ? Rows::kNibbles : Rows::kBytes;
    const std::string name = table.name();
    table = graph.add_constant(fused_rows(op, lookup));
    table.set_name(name);
  }
  Values inputs = {table};
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  return graph.add(op, inputs);
}

bool sums_bags(Match<Reduce> match) {
  const Reduce::Fn fn = match.op.fn;
  return (fn == Reduce::Fn::kSum || fn == Reduce::Fn::kMean) &&
         match.op.axes == Ints{match.input(0).rank() - 2};
}

std::optional<Value> fuse_sum(Match<Reduce> match) {
  const auto lookup = sums_bags(match) ? match_weighted_rows(match.input(0)) : std::nullopt;
  if (!lookup) return std::nullopt;
  const Dims shape = lookup->indices.shape();
  const Value weights = lookup->weights;
  if (weights && !std::ranges::equal(shape, std::span(weights.shape()).first(shape.size()))) {
    return std::nullopt;
  }
  const Dim bags = product(std::span(shape).first(shape.size() - 1));
  const auto as_bags = [&](Value x) { return x ? reshape(x, {bags, shape.back()}) : x; };
  return reshape(add_bag(*lookup, lookup->table, match.op.fn == Reduce::Fn::kMean,
                         {as_bags(lookup->indices), as_bags(weights)}),
                 match.output().shape());
}

/// Bags of one, so that the table is stored in its smallest form.
std::optional<Value> fuse_rowwise(Match<Binary> match) {
  const std::optional<TableLookup> lookup = match_rowwise(match.output());
  if (!lookup) return std::nullopt;
  const Value indices = reshape(lookup->indices, {lookup->indices.type().size(), 1});
  return reshape(add_bag(*lookup, lookup->table, false, {indices}), match.output().shape());
}

/// Reads a loop whose turn i sums rows at `indices[starts[i]:ends[i]]`.
class BagLoop {
 public:
  explicit BagLoop(Node& loop) : loop_(loop), body_(*loop.regions()[0]) {}

  std::optional<Value> fuse() {
    const Values& results = body_.outputs();
    const auto flat = results.size() == 2 ? results[1].match<Reshape>() : std::nullopt;
    const auto reduce = flat ? flat->input(0).match<Reduce>() : std::nullopt;
    if (!reduce || flat->output().rank() != 1 || reduce->input(0).rank() != 2 ||
        !sums_bags(*reduce) || known_truth(results[0]) != true) {
      return std::nullopt;
    }
    const std::optional<TableLookup> lookup = match_weighted_rows(reduce->input(0));
    if (!lookup || !find_bounds(lookup->indices)) return std::nullopt;
    const Value indices = sliced_capture(lookup->indices);
    const auto column = lookup->weights.match<Reshape>();
    const Value weights = column ? sliced_capture(column->input(0)) : Value();
    const Value table = outer(lookup->table);
    if (!table || (lookup->weights && !weights)) return std::nullopt;

    const auto each_bag = [&](Value bounds) { return slice(bounds, 0, 0, loop_.output().dim(0)); };
    return add_bag(*lookup, table, reduce->op.fn == Reduce::Fn::kMean,
                   {indices, weights, each_bag(start_.values), each_bag(end_.values)});
  }

 private:
  /// A size that is an outer vector's element for this turn.
  struct Bound {
    Dim size;
    Value values;
  };

  /// The same value outside the loop, or null.
  Value outer(Value x) const {
    if (x.constant()) {
      const Value copy = loop_.graph().add_constant(*x.constant());
      copy.set_name(x.name());
      return copy;
    }
    const auto position = std::ranges::find(body_.inputs(), x) - body_.inputs().begin();
    // The loop takes a limit and a condition where its body takes the turn.
    return position == 0 ? Value() : loop_.input(static_cast<int>(position) + 1);
  }

  /// The scalar that a symbol was read from, or null.
  Value source_of(const Dim& size) const {
    for (const Node& node : body_) {
      if (node.op().as<ReadSizes>() && node.new_sizes() == Dims{size}) return node.input(0);
    }
    return {};
  }

  bool is_turn(Value x) const {
    const auto sizes = x.match<Sizes>();
    return x.rank() == 0 && (sizes ? source_of(sizes->op.values[0]) : x) == body_.inputs()[0];
  }

  /// Tries each pair of bounds, and keeps the one by which `indices` is a slice.
  bool find_bounds(Value indices) {
    std::vector<Bound> bounds;
    for (const Node& node : body_) {
      const auto item = node.op().as<ReadSizes>() ? node.input(0).match<Gather>() : std::nullopt;
      if (!item || item->input(0).rank() != 1 || !is_turn(item->input(1))) continue;
      if (const Value values = outer(item->input(0)))
        bounds.push_back({node.new_sizes()[0], values});
    }
    if (bounds.size() != 2) return false;
    start_ = bounds[0], end_ = bounds[1];
    if (!sliced_capture(indices)) std::swap(start_, end_);
    return static_cast<bool>(sliced_capture(indices));
  }

  /// The outer vector `v`, if `x` is `v[start:end]`.
  Value sliced_capture(Value x) const {
    const auto part = x.match<Slice>();
    if (!part || x.rank() != 1) return {};
    const Dim size = part->input(0).dim(0);
    const Dim& start = start_.size;
    const Dim& end = end_.size;
    const Dim first = if_negative(start, max(start + size, 0), start);
    const Dim count = max(if_negative(end, end + size, min(end, size)) - first, 0);
    const SizeFacts& facts = body_.facts();
    const bool fits =
        facts.resolve(part->op.starts[0]) == first && part->op.steps[0] == 1 && x.dim(0) == count;
    return fits ? outer(part->input(0)) : Value();
  }

  Node& loop_;
  const Graph& body_;
  Bound start_;
  Bound end_;
};

Values fuse_loop(Node& node) {
  const auto* loop = node.op().as<Loop>();
  if (!loop || loop->carried != 0 || loop->collect != Loop::Collect::kStacked ||
      !node.new_sizes().empty() || node.has_effects() || known_truth(node.input(1)) != true) {
    return {};
  }
  const std::optional<Value> bags = BagLoop(node).fuse();
  return bags ? Values{*bags} : Values{};
}

}  // namespace

void recognize_bag_loops(Graph& graph) { rewrite(graph, {fuse_loop}); }

void recognize_bags(Graph& graph) {
  rewrite(graph, {fuse_sum});
  rewrite(graph, {fuse_rowwise});
}

}  // namespace kiln
