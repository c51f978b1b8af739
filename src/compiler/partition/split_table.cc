#include "compiler/partition/split_table.h"

#include <algorithm>

#include "compiler/lower/cost.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/embedding.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/cleanup.h"

namespace kiln::partition {
namespace {

struct Shard {
  Value rows;
  int64_t first;
  int64_t count;
};

std::vector<Shard> make_shards(Value table, int64_t count) {
  const auto whole = std::make_shared<const Tensor>(*table.constant());
  const int64_t rows = whole->shape()[0];
  const auto* data = static_cast<const std::byte*>(whole->data());
  std::vector<Shard> shards;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = rows * i / count;
    const int64_t end = rows * (i + 1) / count;
    const Value part =
        table.graph().add_constant(Tensor::view(whole->dtype(), {end - first, whole->shape()[1]},
                                                data + whole->byte_size() / rows * first, whole));
    part.set_name(fmt::format("{}[{}:{}]", table.name(), first, end));
    shards.push_back({part, first, end - first});
  }
  return shards;
}

/// Each index counted from the start, and for each shard its nearest row there.
struct Routes {
  Value rows;
  Values local;
};

/// An index that is out of range goes to the first shard as it is, which reports it.
Routes route(Value indices, const std::vector<Shard>& shards) {
  const Value given = cast(indices, DType::kInt64);
  const auto total = static_cast<double>(shards.back().first + shards.back().count);
  Routes routes{select(less(given, scalar_like(given, 0)), given + total, given)};
  for (const Shard& shard : shards) {
    routes.local.push_back(clamp(routes.rows - shard.first, 0, shard.count - 1));
  }
  const Value is_valid = equal(routes.rows, clamp(routes.rows, 0, total - 1));
  routes.local[0] = select(is_valid, routes.local[0], given);
  return routes;
}

Value gather_from(const std::vector<Shard>& shards, Value indices) {
  const Routes routes = route(indices, shards);
  const Value rows = unsqueeze(routes.rows, {-1});
  Value result = gather(shards[0].rows, routes.local[0], 0);
  for (size_t i = 1; i < shards.size(); ++i) {
    result = select(less(rows, scalar_like(rows, shards[i].first)), result,
                    gather(shards[i].rows, routes.local[i], 0));
  }
  return result;
}

/// Each shard sums the rows that it has.
Value pool_from(const std::vector<Shard>& shards, const EmbeddingBag& whole, Values inputs) {
  Value total;
  for (const Shard& shard : shards) {
    EmbeddingBag op = whole;
    op.first_row += shard.first;
    inputs[0] = shard.rows;
    const Value part = shard.rows.graph().add(op, inputs);
    total = total ? total + part : part;
  }
  return total;
}

}  // namespace

Value largest_table(const Graph& graph) {
  Value largest;
  for (const Node& node : graph) {
    const Value table = looked_up_table(node);
    if (!table || !table.constant() || table.dim(0) == 1 || table.dtype() == DType::kString)
      continue;
    if (!largest || table.constant()->byte_size() > largest.constant()->byte_size())
      largest = table;
  }
  return largest;
}

void split_table(Value table, int64_t count) {
  Graph& graph = table.graph();
  graph.insert_before(table.node());
  const std::vector<Shard> shards = make_shards(table, std::min(count, table.dim(0).offset()));
  for (const Value::Use use : std::vector(table.uses())) {
    Node& lookup = *use.user;
    if (use.input != 0 || looked_up_table(lookup) != table) continue;
    graph.insert_before(lookup);
    const auto* bag = lookup.op().as<EmbeddingBag>();
    graph.replace_uses(lookup.output(), bag ? pool_from(shards, *bag, lookup.inputs())
                                            : gather_from(shards, lookup.input(1)));
  }
  graph.insert_at_end();
  remove_dead_code(graph);
}

}  // namespace kiln::partition
