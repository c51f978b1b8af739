#include "compiler/partition/bounds.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/op_defs/index.h"
#include "compiler/ir/structure.h"
#include "compiler/ops/signed_sizes.h"

namespace kiln::partition {
namespace {

/// The names that a bound on this new size of the node may go by.
std::vector<std::string> names_of(const Node& node, const Dim& symbol) {
  const auto* input = node.op().as<Input>();
  if (!input) return {node.origin().name};
  const auto axis = std::ranges::find(input->type.shape, symbol) - input->type.shape.begin();
  return {symbol.text(), fmt::format("{}:{}", node.output().name(), axis)};
}

[[noreturn]] void refuse_name(const std::string& name, const std::set<std::string>& axes) {
  fail(
      "--max-dim names '{}', which is neither a dynamic axis nor a node that finds a size as it "
      "runs; the dynamic axes are {}",
      name, axes.empty() ? "none" : fmt::format("'{}'", fmt::join(axes, "', '")));
}

}  // namespace

SizeBounds::SizeBounds(Graph& graph, const std::map<std::string, int64_t>& max_dims)
    : graph_(graph) {
  SizeFacts& facts = graph.facts();
  const auto tighten = [&](const Dim& size, int64_t bound) {
    if (const std::optional<int> id = facts.resolve(size).symbol_id()) {
      int64_t& known = bounds_.try_emplace(*id, bound).first->second;
      known = std::min(known, bound);
    }
  };
  std::set<std::string> axes;
  std::set<std::string> used;
  for (const Node& node : graph) {
    for (const Dim& symbol : node.new_sizes()) {
      if (node.op().as<Input>()) axes.insert(symbol.text());
      for (const std::string& name : names_of(node, symbol)) {
        const auto given = max_dims.find(name);
        if (given == max_dims.end()) continue;
        const int64_t bound = given->second;
        if (bound < 1 || bound > kMaxSize) {
          fail("--max-dim {} is {}, and must be from 1 to {}", name, bound, kMaxSize);
        }
        const auto subject = [&] { return fmt::format("'{}' and its --max-dim", name); };
        if (!facts.require(Relation::kAtMost, symbol, bound, subject)) {
          fail("--max-dim {} is {}, but the model requires that size to be {}", name, bound,
               facts.resolve(symbol).text());
        }
        used.insert(name);
        tighten(symbol, bound);
      }
    }
    // These find no more than they are given.
    if (node.op().as<NonZero>()) tighten(node.new_sizes()[0], extent(node.input(0).type().size()));
    if (node.op().as<UniqueRows>()) tighten(node.new_sizes()[0], extent(node.input(0).dim(0)));
  }
  for (const auto& [name, bound] : max_dims) {
    if (!used.contains(name)) refuse_name(name, axes);
  }
  extents_.clear();
}

void SizeBounds::require_bounded_inputs() const {
  for (const Value input : graph_.inputs()) {
    for (const Dim& symbol : input.node().new_sizes()) {
      const int id = *symbol.symbol_id();
      if (bounds_.contains(id) || graph_.facts().resolve(symbol) != symbol) continue;
      fail(
          "the devices' memory is limited, so {0} needs a bound; pass --max-dim '{1}=N' (max_dims "
          "in the API), or fix it with --dim '{1}=N'",
          graph_.facts().symbol(id).meaning, symbol.text());
    }
  }
}

int64_t SizeBounds::of_symbol(int id) const {
  const auto found = bounds_.find(id);
  return found == bounds_.end() ? 1 : found->second;
}

int64_t SizeBounds::extent(const Dim& size) const {
  if (size.is_constant()) return std::max<int64_t>(size.offset(), 0);
  if (const auto known = extents_.find(size.hash()); known != extents_.end()) return known->second;
  const Dim value = graph_.facts().resolve(size).substitute(
      [&](int id) -> std::optional<Dim> { return of_symbol(id); });
  return extents_[size.hash()] = extent(value);
}

std::map<std::string, int64_t> SizeBounds::by_meaning() const {
  const SizeFacts& facts = graph_.facts();
  std::map<std::string, int64_t> values;
  for (int id = 0; id < facts.symbol_count(); ++id) {
    const int64_t value = extent(facts.symbol(id).dim);
    int64_t& known = values[facts.symbol(id).meaning];
    known = std::max(known, value);
    if (!is_signed(facts, id)) continue;
    const Dims parts = signed_parts(facts, id);
    values[facts.symbol(*parts[0].symbol_id()).meaning] = known;
    values[facts.symbol(*parts[1].symbol_id()).meaning] = 0;
  }
  return values;
}

}  // namespace kiln::partition
