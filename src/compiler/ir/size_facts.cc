#include "compiler/ir/size_facts.h"

#include <algorithm>
#include <deque>
#include <iterator>

#include "common/base/hash.h"

namespace kiln {
namespace {

/// Null if only a run can tell.
std::optional<bool> decide(Relation relation, const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return holds(relation, a.offset(), b.offset());
  if (relation == Relation::kAtMost) {
    if (provably_at_most(a, b)) return true;
    return provably_at_most(b + 1, a) ? std::optional(false) : std::nullopt;
  }
  const bool a_may_stretch = relation != Relation::kEqual;
  const bool b_may_stretch = relation == Relation::kBroadcastsWith;
  if (a == b || (a_may_stretch && a == 1) || (b_may_stretch && b == 1)) return true;
  if (provably_different(a, b) && (!a_may_stretch || provably_different(a, 1)) &&
      (!b_may_stretch || provably_different(b, 1))) {
    return false;
  }
  return std::nullopt;
}

}  // namespace

struct SizeFacts::Shared {
  std::deque<Symbol> symbols;
  std::map<std::string, int> first_with_name;
  int version = 0;
};

SizeFacts::SizeFacts() : shared_(std::make_shared<Shared>()) {}

SizeFacts SizeFacts::for_region() const {
  SizeFacts facts;
  facts.shared_ = shared_;
  facts.replacements_ = replacements_;
  return facts;
}

Dim SizeFacts::new_symbol(std::string name, std::string meaning, Range range, bool is_declared) {
  const int id = symbol_count();
  const int namesake = is_declared ? shared_->first_with_name.emplace(name, id).first->second : id;
  shared_->symbols.push_back(
      {Dim::symbol(id, std::move(name), range), std::move(meaning), namesake});
  return shared_->symbols.back().dim;
}

const SizeFacts::Symbol& SizeFacts::symbol(int id) const { return shared_->symbols.at(id); }
int SizeFacts::symbol_count() const { return static_cast<int>(shared_->symbols.size()); }
int SizeFacts::version() const { return shared_->version; }

Dim SizeFacts::resolve(const Dim& dim) const {
  if (dim.is_constant() || replacements_.empty()) return dim;
  // A symbol is replaced only by older ones, so this ends.
  return dim.substitute([&](int id) -> std::optional<Dim> {
    auto found = replacements_.find(id);
    if (found == replacements_.end()) return std::nullopt;
    // A chain of bare symbols may be too long to follow by recursion.
    while (const std::optional<int> older = found->second.symbol_id()) {
      const auto next = replacements_.find(*older);
      if (next == replacements_.end()) break;
      found = next;
    }
    return resolve(found->second);
  });
}

bool SizeFacts::require(Relation relation, const Dim& first, const Dim& second,
                        FunctionRef<std::string()> subject, Assumption assumption) {
  const Dim a = resolve(first);
  const Dim b = resolve(second);
  if (const std::optional<bool> verdict = decide(relation, a, b)) return *verdict;
  if (relation == Relation::kBroadcastsTo && (b == 1 || provably_different(a, 1))) {
    relation = Relation::kEqual;
  }
  if (required_.insert(mix(mix(a.hash(), static_cast<int>(relation)), b.hash())).second) {
    requirements_.push_back({relation, a, b, subject(), assumption});
  }
  if (relation == Relation::kEqual) learn_equal(a, b);
  return true;
}

void SizeFacts::learn_equal(const Dim& a, const Dim& b) {
  for (const auto& [side, other] : {std::pair(a, b), std::pair(b, a)}) {
    const std::optional<int> id = side.symbol_id();
    if (!id || (!other.is_constant() && other.symbols().back() >= *id)) continue;
    replacements_.emplace(*id, other);
    ++shared_->version;
    return;
  }
}

void SizeFacts::drop_requirements_on(const Dims& symbols) {
  const auto is_dropped = [&](int id) {
    return std::ranges::count(symbols, id, &Dim::symbol_id) > 0;
  };
  std::erase_if(requirements_, [&](const Requirement& requirement) {
    return std::ranges::any_of(requirement.a.symbols(), is_dropped) ||
           std::ranges::any_of(requirement.b.symbols(), is_dropped);
  });
}

void SizeFacts::equate_namesakes(const Dim& a, const Dim& b, FunctionRef<std::string()> subject) {
  const auto by_name = [&](int id) -> std::optional<Dim> {
    const int first = symbol(id).namesake;
    return first == id ? std::nullopt : std::optional(symbol(first).dim);
  };
  if (a == b || shared_->first_with_name.empty() || a.substitute(by_name) != b.substitute(by_name))
    return;
  // Symbols on both sides come last: past + new may equal other_past + new, with one name for all.
  for (const bool takes_shared : {false, true}) {
    if (resolve(a) == resolve(b)) return;
    const std::vector<int> left = a.symbols();
    const std::vector<int> right = b.symbols();
    std::vector<int> ids;
    if (takes_shared) {
      std::ranges::set_union(left, right, std::back_inserter(ids));
    } else {
      std::ranges::set_symmetric_difference(left, right, std::back_inserter(ids));
    }
    std::map<int, int> first_seen;
    for (const int id : ids) {
      const Dim& first = symbol(first_seen.emplace(symbol(id).namesake, id).first->second).dim;
      require(
          Relation::kEqual, first, symbol(id).dim,
          [&] { return fmt::format("{} that the model names '{}'", subject(), first.text()); },
          Assumption::kAxisNames);
    }
  }
}

}  // namespace kiln
