#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/function_ref.h"
#include "common/base/shape.h"

namespace kiln {

/// The values that a size may take, ends included. int64's own limits stand for "unbounded".
struct Range {
  int64_t min = 0;
  int64_t max = kMaxSize;
};

/// A size: an integer polynomial over symbols and over a few functions of other sizes. It is kept
/// in a canonical form, so `==` means "equal whatever the symbols are"; unequal forms prove
/// nothing. Arithmetic throws on overflow. Immutable, and cheap to copy.
class Dim {
 public:
  struct Atom;
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> factors;
  };

  Dim(int64_t value = 0) : offset_(value) {}

  /// Symbols are told apart by `id` alone; `name` is for people.
  static Dim symbol(int id, std::string name, Range range = {});

  bool is_constant() const { return terms_ == nullptr; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(offset_) : std::nullopt;
  }
  /// If this is one bare symbol.
  std::optional<int> symbol_id() const;

  /// The ids of the symbols in it, ascending.
  std::vector<int> symbols() const;

  Range range() const;

  /// Replaces each symbol for which `replacement` gives a size, and simplifies.
  Dim substitute(FunctionRef<std::optional<Dim>(int id)> replacement) const;

  /// The size is `offset()` plus the sum of `terms()`.
  int64_t offset() const { return offset_; }
  std::span<const Term> terms() const;

  uint64_t hash() const;
  std::string text() const;

  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct DimBuilder;

  int64_t offset_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

using Dims = std::vector<Dim>;

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);

/// Division by zero gives zero, except where the divisor cancels.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim clamp(const Dim& value, const Dim& low, const Dim& high);
/// condition < 0 ? a : b
Dim if_negative(const Dim& condition, const Dim& a, const Dim& b);
/// condition == 0 ? a : b
Dim if_zero(const Dim& condition, const Dim& a, const Dim& b);
/// Whichever is not 1. It does not check that the two can broadcast.
Dim broadcast(const Dim& a, const Dim& b);

Dim product(std::span<const Dim> dims);

bool provably_at_most(const Dim& a, const Dim& b);
bool provably_different(const Dim& a, const Dim& b);

Dims to_dims(IntsView values);
/// If every one is a constant.
std::optional<Ints> to_ints(std::span<const Dim> dims);

/// Such as "[batch, 3]".
std::string shape_text(std::span<const Dim> shape);

}  // namespace kiln
