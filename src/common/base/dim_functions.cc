// The functions of sizes that are not polynomials, and what simplifies them.

#include <algorithm>
#include <limits>
#include <numeric>

#include "common/base/dim_atom.h"
#include "common/base/integer.h"

namespace kiln {
namespace {

using Atom = Dim::Atom;
using AtomKind = Atom::Kind;
using Term = Dim::Term;

constexpr Range kUnbounded{std::numeric_limits<int64_t>::min(),
                           std::numeric_limits<int64_t>::max()};

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

/// Looks through at most `depth` minima and maxima.
bool provably_non_negative(const Dim& dim, int depth) {
  if (dim.range().min >= 0) return true;
  if (depth == 0) return false;
  for (const Term& term : dim.terms()) {
    const Atom& atom = *term.factors[0];
    if (term.factors.size() > 1 || (atom.kind != AtomKind::kMin && atom.kind != AtomKind::kMax))
      continue;
    const Dim rest = dim - DimBuilder::term(term);
    const auto holds_with = [&](const Dim& operand) {
      return provably_non_negative(rest + operand * term.coefficient, depth - 1);
    };
    const bool takes_largest = (atom.kind == AtomKind::kMax) == (term.coefficient > 0);
    if (takes_largest ? std::ranges::any_of(atom.operands, holds_with)
                      : std::ranges::all_of(atom.operands, holds_with)) {
      return true;
    }
  }
  return false;
}

/// A function with more operands stays whole inside the next, so that a chain of n nodes has a
/// formula of n parts, and not of n^2.
constexpr size_t kMaxOperands = 16;

/// Whether `part` is among the operands of such a chain.
bool is_in_chain(AtomKind kind, const Dim& chain, const Dim& part) {
  for (const Atom* atom = as_atom(chain); atom && atom->kind == kind;) {
    const Atom* inner = nullptr;
    for (const Dim& operand : atom->operands) {
      if (operand == part) return true;
      if (as_atom(operand) && as_atom(operand)->kind == kind) inner = as_atom(operand);
    }
    atom = inner;
  }
  return false;
}

/// The operands of a function that is associative, commutative and idempotent, without those that
/// another one `absorbs`.
Dims operand_set(AtomKind kind, const Dim& a, const Dim& b,
                 FunctionRef<bool(const Dim&, const Dim&)> absorbs) {
  if (is_in_chain(kind, a, b)) return {a};
  if (is_in_chain(kind, b, a)) return {b};
  Dims set;
  for (const Dim& side : {a, b}) {
    const Atom* atom = as_atom(side);
    const bool opens = atom && atom->kind == kind && atom->operands.size() < kMaxOperands;
    for (const Dim& next : opens ? atom->operands : Dims{side}) {
      if (std::ranges::any_of(set, [&](const Dim& kept) { return absorbs(kept, next); })) continue;
      std::erase_if(set, [&](const Dim& kept) { return absorbs(next, kept); });
      set.push_back(next);
    }
  }
  std::ranges::sort(set, {}, &Dim::hash);
  return set;
}

Dim from_set(AtomKind kind, Dims set, Range (*combine)(Range, Range)) {
  if (set.size() == 1) return set[0];
  Range range = set[0].range();
  for (const Dim& operand : set) range = combine(range, operand.range());
  return DimBuilder::atom({kind, std::move(set), range});
}

Dim floor_div_by_positive(const Dim& a, int64_t divisor) {
  // a = divisor * whole + rest, where only the rest needs rounding.
  std::vector<Term> whole_terms;
  std::vector<Term> rest_terms;
  int64_t common = divisor;
  for (const Term& term : a.terms()) {
    if (term.coefficient % divisor == 0) {
      whole_terms.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest_terms.push_back(term);
      common = std::gcd(common, term.coefficient % divisor);
    }
  }
  Dim whole = DimBuilder::sum(floor_div(a.offset(), divisor), std::move(whole_terms));
  if (rest_terms.empty()) return whole;

  const int64_t remainder = a.offset() % divisor + (a.offset() % divisor < 0 ? divisor : 0);
  for (Term& term : rest_terms) term.coefficient /= common;
  const Dim rest = DimBuilder::sum(remainder / common, std::move(rest_terms));
  divisor /= common;

  // (x / d + k) / divisor = (x + k * d) / (d * divisor)
  const Atom* inner = as_atom(rest - rest.offset());
  if (inner && inner->kind == AtomKind::kFloorDiv && inner->operands[1].is_constant() &&
      inner->operands[1].offset() < kMaxSize / divisor) {
    const Dim& first = inner->operands[1];
    return whole + floor_div(inner->operands[0] + first * rest.offset(), first * divisor);
  }

  Range range = rest.range();
  if (range.min != kUnbounded.min) range.min = floor_div(range.min, divisor);
  if (range.max != kUnbounded.max) range.max = floor_div(range.max, divisor);
  if (range.min == range.max) return whole + range.min;
  return whole + DimBuilder::atom({AtomKind::kFloorDiv, {rest, divisor}, range});
}

}  // namespace

bool provably_at_most(const Dim& a, const Dim& b) {
  const Range x = a.range();
  const Range y = b.range();
  if (x.max <= y.min) return true;
  if (x.min > y.max) return false;
  // The difference from a sentinel such as INT64_MAX would overflow.
  const auto is_huge = [](const Dim& dim) {
    return dim.offset() > kMaxSize * 1024 || dim.offset() < -kMaxSize * 1024;
  };
  return !is_huge(a) && !is_huge(b) && provably_non_negative(b - a, 2);
}

bool provably_different(const Dim& a, const Dim& b) {
  if (a == b) return false;
  if (a.range().max < b.range().min || b.range().max < a.range().min) return true;
  const Range difference = (a - b).range();
  return difference.min > 0 || difference.max < 0;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (const std::optional<int64_t> divisor = b.constant()) {
    if (a.is_constant() || *divisor == 0) return floor_div(a.offset(), *divisor);
    return *divisor > 0 ? floor_div_by_positive(a, *divisor) : floor_div(-a, -b);
  }
  if (std::optional<Dim> quotient = exact_quotient(a, b)) return *quotient;
  const bool non_negative = a.range().min >= 0 && b.range().min >= 0;
  return DimBuilder::atom(
      {AtomKind::kFloorDiv, {a, b}, non_negative ? Range{0, a.range().max} : kUnbounded});
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return b.range().min > 0 && b.is_constant() ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Dim min(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) return a;
  if (provably_at_most(b, a)) return b;
  const auto absorbs = [](const Dim& x, const Dim& y) { return provably_at_most(x, y); };
  return from_set(AtomKind::kMin, operand_set(AtomKind::kMin, a, b, absorbs), [](Range x, Range y) {
    return Range{std::min(x.min, y.min), std::min(x.max, y.max)};
  });
}

Dim max(const Dim& a, const Dim& b) {
  if (provably_at_most(b, a)) return a;
  if (provably_at_most(a, b)) return b;
  const auto absorbs = [](const Dim& x, const Dim& y) { return provably_at_most(y, x); };
  return from_set(AtomKind::kMax, operand_set(AtomKind::kMax, a, b, absorbs), [](Range x, Range y) {
    return Range{std::max(x.min, y.min), std::max(x.max, y.max)};
  });
}

Dim clamp(const Dim& value, const Dim& low, const Dim& high) { return min(max(value, low), high); }

Dim if_negative(const Dim& condition, const Dim& a, const Dim& b) {
  if (a == b || provably_at_most(condition, -1)) return a;
  if (provably_at_most(0, condition)) return b;
  return DimBuilder::atom({AtomKind::kIfNegative, {condition, a, b}, hull(a.range(), b.range())});
}

Dim if_zero(const Dim& condition, const Dim& a, const Dim& b) {
  return if_negative(condition, b, if_negative(-condition, b, a));
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1 || provably_different(a, 1)) return b.is_constant() && b != 1 ? b : a;
  if (a == 1 || provably_different(b, 1)) return b;
  const auto same = [](const Dim& x, const Dim& y) { return x == y; };
  return from_set(AtomKind::kBroadcast, operand_set(AtomKind::kBroadcast, a, b, same), hull);
}

Dim apply_function(AtomKind kind, const Dims& operands) {
  if (kind == AtomKind::kIfNegative) return if_negative(operands[0], operands[1], operands[2]);
  Dim result = operands[0];
  for (const Dim& next : std::span(operands).subspan(1)) {
    switch (kind) {
      case AtomKind::kFloorDiv: result = floor_div(result, next); break;
      case AtomKind::kMin: result = min(result, next); break;
      case AtomKind::kMax: result = max(result, next); break;
      case AtomKind::kBroadcast: result = broadcast(result, next); break;
      default: result = result * next;
    }
  }
  return result;
}

}  // namespace kiln
