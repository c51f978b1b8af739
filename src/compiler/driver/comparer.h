#pragma once

#include <optional>
#include <set>
#include <string>

#include "kiln/verify.h"

namespace kiln {

/// Compares tensors with their references in turn, and keeps the tally.
class Comparer {
 public:
  /// How one element differs, or nothing if all agree.
  using Mismatch = std::optional<std::string>;

  /// `tolerance` is as in `VerifyOptions`.
  explicit Comparer(std::optional<double> tolerance) : tolerance_(tolerance) {}

  /// Lets the integers of this tensor differ by the tolerance too, as a share of their type's
  /// range.
  void allow_rounding_in(const std::string& name) { quantized_.insert(name); }

  /// Does nothing once a difference has been found.
  void add(const std::string& name, const Datum& actual, const Datum& expected);

  const Verification& result() const { return result_; }

 private:
  Mismatch compare(const Datum& actual, const Datum& expected);
  Mismatch compare(const Tensor& actual, const Tensor& expected, bool is_quantized = false);
  /// The error is a share of `scale`, or of the largest magnitude if that is more.
  Mismatch compare_numbers(const Tensor& actual, const Tensor& expected, double scale);

  std::optional<double> tolerance_;
  std::set<std::string> quantized_;
  std::set<std::string> names_;
  Verification result_;
};

}  // namespace kiln
