#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/dim.h"

// The inside of a `Dim`, for the few files that take one apart.

namespace kiln {

/// A factor that is not itself a polynomial. Atoms are interned: equal ones have one address.
struct Dim::Atom {
  enum class Kind : uint8_t {
    kSymbol,
    kFloorDiv,
    kMin,
    kMax,
    kBroadcast,
    kIfNegative,
    kProduct,  ///< Left unexpanded, because it would have too many terms.
  };

  Kind kind = Kind::kSymbol;
  Dims operands;
  Range range;
  int id = -1;
  std::string name;

  // Derived from the above.
  std::vector<int> symbols;
  uint64_t hash = 0;
  int depth = 0;
};

struct DimBuilder {
  /// Sorts and merges the terms. The factors of each must be in order.
  static Dim sum(int64_t offset, std::vector<Dim::Term> terms);
  /// Interns the atom as it is, with no simplification.
  static Dim atom(Dim::Atom atom);
  static Dim term(Dim::Term term) { return sum(0, {std::move(term)}); }
};

/// Null unless the size is exactly one atom.
const Dim::Atom* as_atom(const Dim& dim);

/// `a / b`, if `b` is not a constant and divides `a` as a polynomial.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b);

/// Interval arithmetic that saturates to "unbounded".
Range operator*(Range a, Range b);

/// Applies the function of this kind, and simplifies.
Dim apply_function(Dim::Atom::Kind kind, const Dims& operands);

}  // namespace kiln
