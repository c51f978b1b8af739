// Sizes as polynomials: their canonical form and their arithmetic.

#include "common/base/dim.h"

#include <algorithm>
#include <compare>
#include <iterator>
#include <limits>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "common/base/dim_atom.h"
#include "common/base/hash.h"
#include "common/base/integer.h"

namespace kiln {
namespace {

using Atom = Dim::Atom;
using Term = Dim::Term;
using Factor = std::shared_ptr<const Atom>;
using Factors = std::vector<Factor>;

constexpr int kMaxDepth = 1000;
constexpr size_t kMaxExpandedTerms = 64;
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

/// Depends on structure alone, so that compiling twice gives the same forms.
bool precedes(const Factor& a, const Factor& b) {
  return std::tie(a->kind, a->id, a->hash) < std::tie(b->kind, b->id, b->hash);
}

/// Graded lexicographic order, which polynomial division needs.
bool leads(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, precedes);
}

class AtomTable {
 public:
  Factor intern(Atom atom) {
    // Candidates outlive the lock: dropping the last reference to one takes it again.
    Factors candidates;
    const std::scoped_lock lock(mutex_);
    const auto [first, last] = atoms_.equal_range(atom.hash);
    for (auto entry = first; entry != last; ++entry) {
      const Factor& known = candidates.emplace_back(entry->second.lock());
      if (known && key(*known) == key(atom)) return known;
    }
    const uint64_t hash = atom.hash;
    Factor fresh(new Atom(std::move(atom)), [this](const Atom* dead) {
      forget_expired(dead->hash);
      delete dead;
    });
    atoms_.emplace(hash, fresh);
    return fresh;
  }

 private:
  static auto key(const Atom& atom)
      -> std::tuple<Atom::Kind, int, int64_t, int64_t, const std::string&, const Dims&> {
    return {atom.kind, atom.id, atom.range.min, atom.range.max, atom.name, atom.operands};
  }

  void forget_expired(uint64_t hash) {
    const std::scoped_lock lock(mutex_);
    auto [entry, last] = atoms_.equal_range(hash);
    while (entry != last) entry = entry->second.expired() ? atoms_.erase(entry) : std::next(entry);
  }

  std::mutex mutex_;
  std::unordered_multimap<uint64_t, std::weak_ptr<const Atom>> atoms_;
};

AtomTable& atom_table() {
  // Never destroyed: a package in a static variable may outlive any other static.
  static auto* table = new AtomTable;
  return *table;
}

void merge_into(std::vector<int>& ids, const std::vector<int>& more) {
  std::vector<int> merged;
  std::ranges::set_union(ids, more, std::back_inserter(merged));
  ids = std::move(merged);
}

bool is_unbounded(int64_t end) { return end == kLowest || end == kHighest; }

int64_t saturating_product(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t result = 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &result)) return result;
  return (a < 0) == (b < 0) ? kHighest : kLowest;
}

int64_t sum_or(int64_t a, int64_t b, int64_t unbounded) {
  int64_t result = 0;
  return a == unbounded || b == unbounded || __builtin_add_overflow(a, b, &result) ? unbounded
                                                                                   : result;
}

/// With the offset as a last term that has no factors.
std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms(dim.terms().begin(), dim.terms().end());
  if (dim.offset() != 0) terms.push_back({dim.offset(), {}});
  return terms;
}

Dim substituted(const Dim& dim, const std::unordered_map<int, Dim>& replacements,
                std::unordered_map<const Atom*, Dim>& done) {
  Dim result = dim.offset();
  for (const Term& term : dim.terms()) {
    Dim value = term.coefficient;
    for (const Factor& factor : term.factors) {
      if (!done.contains(factor.get())) {
        Dims operands;
        for (const Dim& operand : factor->operands) {
          operands.push_back(substituted(operand, replacements, done));
        }
        const bool is_replaced =
            factor->kind == Atom::Kind::kSymbol && replacements.contains(factor->id);
        done[factor.get()] = is_replaced ? replacements.at(factor->id)
                             : operands == factor->operands
                                 ? DimBuilder::term({1, {factor}})
                                 : apply_function(factor->kind, operands);
      }
      value = value * done[factor.get()];
    }
    result = result + value;
  }
  return result;
}

}  // namespace

Dim DimBuilder::sum(int64_t offset, std::vector<Term> terms) {
  std::ranges::sort(terms, leads);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset = checked_add(offset, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim result(offset);
  if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

Dim DimBuilder::atom(Atom atom) {
  atom.hash = mix(static_cast<uint64_t>(atom.kind), atom.id);
  if (atom.kind == Atom::Kind::kSymbol) atom.symbols = {atom.id};
  for (const Dim& operand : atom.operands) {
    atom.hash = mix(atom.hash, operand.hash());
    merge_into(atom.symbols, operand.symbols());
    for (const Term& term : operand.terms()) {
      for (const Factor& factor : term.factors)
        atom.depth = std::max(atom.depth, factor->depth + 1);
    }
  }
  if (atom.depth > kMaxDepth) {
    fail("a size's formula nests more than {} deep; fix the input sizes with --dim", kMaxDepth);
  }
  return term({1, {atom_table().intern(std::move(atom))}});
}

const Atom* as_atom(const Dim& dim) {
  if (dim.offset() != 0 || dim.terms().size() != 1) return nullptr;
  const Term& term = dim.terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Dim Dim::symbol(int id, std::string name, Range range) {
  return DimBuilder::atom({.range = range, .id = id, .name = std::move(name)});
}

std::optional<int> Dim::symbol_id() const {
  const Atom* atom = as_atom(*this);
  return atom && atom->kind == Atom::Kind::kSymbol ? std::optional(atom->id) : std::nullopt;
}

std::span<const Term> Dim::terms() const { return terms_ ? *terms_ : std::span<const Term>(); }

std::vector<int> Dim::symbols() const {
  std::vector<int> ids;
  for (const Term& term : terms()) {
    for (const Factor& factor : term.factors) merge_into(ids, factor->symbols);
  }
  return ids;
}

Range operator*(Range a, Range b) {
  const auto [low, high] =
      std::minmax({saturating_product(a.min, b.min), saturating_product(a.min, b.max),
                   saturating_product(a.max, b.min), saturating_product(a.max, b.max)});
  return {low, high};
}

Range Dim::range() const {
  Range total{offset_, offset_};
  for (const Term& term : terms()) {
    Range part{term.coefficient, term.coefficient};
    for (const Factor& factor : term.factors) part = part * factor->range;
    total = {sum_or(total.min, part.min, kLowest), sum_or(total.max, part.max, kHighest)};
  }
  return total;
}

Dim Dim::substitute(FunctionRef<std::optional<Dim>(int)> replacement) const {
  // Each symbol is asked for once, since `replacement` may itself substitute.
  std::unordered_map<int, Dim> replacements;
  for (const int id : symbols()) {
    if (std::optional<Dim> size = replacement(id)) replacements.emplace(id, *std::move(size));
  }
  if (replacements.empty()) return *this;
  std::unordered_map<const Atom*, Dim> done;
  return substituted(*this, replacements, done);
}

uint64_t Dim::hash() const {
  uint64_t hash = mix(0, offset_);
  for (const Term& term : terms()) {
    hash = mix(hash, term.coefficient);
    for (const Factor& factor : term.factors) hash = mix(hash, factor->hash);
  }
  return hash;
}

bool operator==(const Dim& a, const Dim& b) {
  return a.offset_ == b.offset_ &&
         std::ranges::equal(a.terms(), b.terms(), [](const Term& x, const Term& y) {
           return x.coefficient == y.coefficient && x.factors == y.factors;
         });
}

Dim operator+(const Dim& a, const Dim& b) {
  const int64_t offset = checked_add(a.offset(), b.offset());
  if (a.is_constant() && b.is_constant()) return offset;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return DimBuilder::sum(offset, std::move(terms));
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.offset(), b.offset());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const std::vector<Term> left = all_terms(a);
  const std::vector<Term> right = all_terms(b);
  if (!a.is_constant() && !b.is_constant() &&
      (left.size() * right.size() > kMaxExpandedTerms ||
       left[0].factors.size() + right[0].factors.size() > kMaxExpandedTerms)) {
    return DimBuilder::atom({Atom::Kind::kProduct, a.hash() < b.hash() ? Dims{a, b} : Dims{b, a},
                             a.range() * b.range()});
  }
  std::vector<Term> terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back(Term{checked_mul(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), precedes);
    }
  }
  return DimBuilder::sum(0, std::move(terms));
}

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  const Term& divisor = b.terms()[0];
  Dim quotient = 0;
  Dim rest = a;
  for (size_t step = 0; step < kMaxExpandedTerms && !rest.is_constant(); ++step) {
    const Term& lead = rest.terms()[0];
    Term part{floor_div(lead.coefficient, divisor.coefficient), {}};
    if (checked_mul(part.coefficient, divisor.coefficient) != lead.coefficient ||
        !std::ranges::includes(lead.factors, divisor.factors, precedes)) {
      return std::nullopt;
    }
    std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(part.factors),
                                precedes);
    const Dim next = DimBuilder::term(std::move(part));
    quotient = quotient + next;
    rest = rest - next * b;
  }
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Dims to_dims(IntsView values) { return {values.begin(), values.end()}; }

std::optional<Ints> to_ints(std::span<const Dim> dims) {
  Ints values;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.offset());
  }
  return values;
}

}  // namespace kiln
