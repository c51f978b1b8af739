#include "compiler/frontend/branch_builder.h"

#include <algorithm>

#include "compiler/frontend/errors.h"
#include "compiler/frontend/remedy.h"
#include "compiler/ops/containers.h"
#include "compiler/ops/control_flow.h"
#include "compiler/ops/data_dependent_shapes.h"
#include "compiler/ops/sizes.h"

namespace kiln::frontend {
namespace {

/// Exporters branch on whether a size is 0 or 1. In the branch where it is, it becomes static.
void fix_tested_size(Value condition, bool truth, Graph& branch) {
  const std::optional<Dims> known = known_sizes(condition);
  if (!known) return;
  const Dim holds = truth ? known->front() : 1 - known->front();
  for (const int id : holds.symbols()) {
    const Dim size = branch.facts().symbol(id).dim;
    for (const int64_t value : {0, 1}) {
      if (holds == if_zero(size - value, 1, 0) || holds == 1 - if_zero(size - value, 0, 1)) {
        branch.require(Relation::kEqual, size, value, "the sizes that choose the branch");
      }
    }
  }
}

/// One branch, imported into a region of its own.
struct Branch {
  Branch(Region& outer, Value condition, bool truth, const Branches& branches) : region(&outer) {
    try {
      fix_tested_size(condition, truth, region.graph());
      region.learn(condition, truth);
      results = branches.build(region, truth);
    } catch (const Refusal&) {
      throw;
    } catch (const Error& error) {
      failure = error.what();
    }
  }

  Region region;
  Values results;
  /// Why it does not type-check.
  std::optional<std::string> failure;
};

bool same_tensor(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  if (a.data() == b.data()) return true;
  const auto* bytes = static_cast<const std::byte*>(a.data());
  return std::equal(bytes, bytes + a.byte_size(), static_cast<const std::byte*>(b.data()));
}

/// Joins two branches into an If. What they agree on stays known outside it.
class Junction {
 public:
  Junction(Region& outer, Value condition, Branch& first, Branch& second, int first_symbol,
           const Continuation& continuation)
      : outer_(outer),
        condition_(condition),
        first_(first),
        second_(second),
        first_symbol_(first_symbol),
        varying_ranks_(continuation.varying_ranks) {}

  Values build() {
    const size_t count = first_.results.size();
    if (second_.results.size() != count) {
      fail("its branches have {} and {} outputs", count, second_.results.size());
    }
    for (size_t i = 0; i < count; ++i) reconcile(i);

    Values results;
    Values first_outputs;
    Values second_outputs;
    Types types;
    for (size_t i = 0; i < count; ++i) {
      const Value a = first_.results[i];
      const Value b = second_.results[i];
      if (results.emplace_back(common_value(a, b))) continue;
      first_outputs.push_back(a);
      second_outputs.push_back(b);
      types.push_back(common_type(a.type(), b.type()));
    }

    Regions regions;
    regions.push_back(first_.region.finish(first_outputs));
    regions.push_back(second_.region.finish(second_outputs));
    Values operands = {condition_};
    for (const Branch* branch : {&first_, &second_}) {
      const Values& captures = branch->region.captures();
      operands.insert(operands.end(), captures.begin(), captures.end());
    }
    const If op{static_cast<int>(first_.region.captures().size()),
                late_shapes(types, first_symbol_)};
    const Values outputs = outer_.graph().add_all(op, operands, std::move(regions));
    auto output = outputs.begin();
    for (Value& result : results) {
      if (!result) result = *output++;
    }
    return results;
  }

 private:
  void reconcile(size_t position) const {
    Value& a = first_.results[position];
    Value& b = second_.results[position];
    if (!a || !b) refuse("a branch leaves out one of its outputs");
    // An optional holds a tensor of any rank.
    const bool varies = note_varying_rank(position, a.type(), b.type());
    if (varies || a.type().optional || b.type().optional) {
      a = make_optional(a);
      b = make_optional(b);
    }
    const auto found = [&] {
      return fmt::format("one branch gives {} and the other {}", a.type().text(), b.type().text());
    };
    if (!same_but_for_shape(a.type(), b.type())) fail("{}", found());
    if (a.type().is_tensor() && a.rank() != b.rank()) {
      const Remedy remedy = remedy_for_value(condition_, outer_);
      throw RanksDiffer(fmt::format("{}, so the condition must be known at compile time, but {}",
                                    found(), remedy.text),
                        remedy.needs);
    }
  }

  /// Returns whether this is an output of the model whose rank varies.
  bool note_varying_rank(size_t position, const Type& a, const Type& b) const {
    if (!varying_ranks_) return false;
    const bool differs = a.is_tensor() && b.is_tensor() && a.rank() != b.rank();
    if (!differs && !varying_ranks_->contains(position)) return false;
    Dims& highest = (*varying_ranks_)[position];
    for (const Type* type : {&a, &b}) {
      if (type->is_tensor() && type->shape.size() > highest.size()) highest = type->shape;
    }
    return true;
  }

  /// An outer size that is `a` in the first branch and `b` in the second.
  std::optional<Dim> common_size(const Dim& a, const Dim& b) const {
    for (const Dim& size : {a, b}) {
      if (predates(size, first_symbol_) && first_.region.graph().facts().resolve(size) == a &&
          second_.region.graph().facts().resolve(size) == b) {
        return size;
      }
    }
    return std::nullopt;
  }

  /// Null unless the result is the same whichever branch runs.
  Value common_value(Value a, Value b) const {
    if (const Value source = first_.region.source(a); source == second_.region.source(b)) {
      return outer_.localize(source);
    }
    if (a.constant() && b.constant() && same_tensor(*a.constant(), *b.constant())) {
      return outer_.graph().add_constant(*a.constant());
    }
    const std::optional<Dims> first = known_sizes(a);
    const std::optional<Dims> second = known_sizes(b);
    if (!first || !second || a.shape() != b.shape()) return {};
    Sizes sizes{a.dtype(), to_ints(a.shape()).value()};
    for (size_t i = 0; i < first->size(); ++i) {
      const std::optional<Dim> size = common_size((*first)[i], (*second)[i]);
      if (!size) return {};
      sizes.values.push_back(*size);
    }
    return outer_.graph().add(sizes, {});
  }

  Type common_type(Type a, const Type& b) {
    if (!a.is_tensor()) return without_symbols_from(first_symbol_, covering(a, b));
    for (int axis = 0; axis < a.rank(); ++axis) {
      const std::optional<Dim> size = common_size(a.shape[axis], b.shape[axis]);
      a.shape[axis] = size ? *size : chosen_size(a.shape[axis], b.shape[axis]);
    }
    return a;
  }

  /// Axes that are equal in each branch share one symbol.
  Dim chosen_size(const Dim& a, const Dim& b) {
    for (const auto& [first, second, symbol] : choices_) {
      if (first == a && second == b) return symbol;
    }
    choices_.push_back({a, b, outer_.graph().new_size("a size that depends on the branch")});
    return choices_.back()[2];
  }

  Region& outer_;
  Value condition_;
  Branch& first_;
  Branch& second_;
  int first_symbol_;
  std::map<size_t, Dims>* varying_ranks_;
  std::vector<std::array<Dim, 3>> choices_;
};

}  // namespace

Values build_branches(Region& outer, Value condition, const Branches& branches,
                      const Continuation& continuation) {
  if (const std::optional<bool> truth = outer.truth_of(condition)) {
    return branches.build(outer, *truth);
  }

  const int first_symbol = outer.graph().facts().symbol_count();
  Branch first(outer, condition, true, branches);
  Branch second(outer, condition, false, branches);
  if (!first.failure && !second.failure) {
    return Junction(outer, condition, first, second, first_symbol, continuation).build();
  }
  if (first.failure && second.failure) fail("{}", *first.failure);

  // Every run that succeeds takes the same branch, so it needs no region.
  const bool truth = !first.failure;
  const std::string message = fmt::format("{} cannot run: {}", branches.name(!truth),
                                          truth ? *second.failure : *first.failure);
  outer.graph().add_all(Guard{truth, message}, {condition});
  outer.learn(condition, truth);
  return branches.build(outer, truth);
}

}  // namespace kiln::frontend
