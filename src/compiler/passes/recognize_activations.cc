#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/passes/patterns.h"
#include "compiler/passes/recognize.h"

namespace kiln {
namespace {

/// A tree of multiplications, however it was bracketed.
struct Factors {
  static constexpr size_t kMaxFactors = 4;

  Values factors;
  double coefficient = 1;

  /// Does not look inside `leaf`.
  Factors(Value root, Value leaf = {}) { add(root, leaf, kMaxFactors + 2); }

  bool is_power_of(Value x, size_t exponent) const { return factors == Values(exponent, x); }

 private:
  void add(Value value, Value leaf, int depth) {
    const auto quotient = match_with_scalar(value, BinaryFn::kDiv);
    const auto scaled = match_with_scalar(value, BinaryFn::kMul);
    const auto product = match_binary(value, BinaryFn::kMul);
    if (value == leaf || depth == 0 || (!quotient && !product)) {
      factors.push_back(value);
    } else if (quotient || scaled) {
      coefficient *= quotient ? 1 / quotient->scalar : scaled->scalar;
      add(quotient ? quotient->x : scaled->x, leaf, depth - 1);
    } else {
      add(product->a, leaf, depth - 1);
      add(product->b, leaf, depth - 1);
    }
  }
};

bool is_scaled(Value value, Value x, double coefficient) {
  const Factors product(value, x);
  return product.is_power_of(x, 1) && is_close(product.coefficient, coefficient);
}

/// The argument of `fn`, where `gate` is fn(...) + 1.
Value argument_of_shifted(Value gate, UnaryFn fn) {
  const auto shifted = match_with_scalar(gate, BinaryFn::kAdd);
  return shifted && shifted->scalar == 1 ? match_unary(shifted->x, fn) : Value();
}

/// Whether `value` is sqrt(2 / pi) * (x + 0.044715 * x^3), with or without x factored out.
bool is_gelu_cubic(Value value, Value x) {
  constexpr double kCubic = 0.044715;
  const Factors outer(value, x);
  if (!is_close(outer.coefficient, std::sqrt(2 / std::numbers::pi))) return false;
  const auto is_term = [&](Value term, size_t exponent) {
    const Factors product(term, x);
    return product.is_power_of(x, exponent) && is_close(product.coefficient, kCubic);
  };
  if (outer.factors.size() == 1) {
    const auto sum = match_binary(outer.factors[0], BinaryFn::kAdd);
    return sum && ((sum->a == x && is_term(sum->b, 3)) || (sum->b == x && is_term(sum->a, 3)));
  }
  if (outer.factors.size() != 2 || std::ranges::count(outer.factors, x) != 1) return false;
  const auto sum = match_with_scalar(outer.factors[outer.factors[0] == x ? 1 : 0], BinaryFn::kAdd);
  return sum && sum->scalar == 1 && is_term(sum->x, 2);
}

/// Whether `coefficient * gate` is clamp(x / 6 + 1 / 2, 0, 1).
bool is_hard_sigmoid(Value gate, Value x, double coefficient) {
  const auto high = match_with_scalar(gate, BinaryFn::kMin);
  const auto low = high ? match_with_scalar(high->x, BinaryFn::kMax) : std::nullopt;
  const auto shifted = low ? match_with_scalar(low->x, BinaryFn::kAdd) : std::nullopt;
  return shifted && low->scalar == 0 && coefficient > 0 &&
         is_close(coefficient * high->scalar, 1) && is_close(coefficient * shifted->scalar, 0.5) &&
         is_scaled(shifted->x, x, high->scalar / 6);
}

/// The function that `coefficient * x * gate` computes.
std::optional<UnaryFn> gated_function(Value x, Value gate, double coefficient) {
  if (coefficient == 1 && match_unary(gate, UnaryFn::kSigmoid) == x) return UnaryFn::kSilu;
  if (is_hard_sigmoid(gate, x, coefficient)) return UnaryFn::kHardSwish;
  if (!is_close(coefficient, 0.5)) return std::nullopt;
  const Value erf_argument = argument_of_shifted(gate, UnaryFn::kErf);
  if (erf_argument && is_scaled(erf_argument, x, 1 / std::numbers::sqrt2)) return UnaryFn::kGelu;
  const Value tanh_argument = argument_of_shifted(gate, UnaryFn::kTanh);
  if (tanh_argument && is_gelu_cubic(tanh_argument, x)) return UnaryFn::kGeluTanh;
  return std::nullopt;
}

std::optional<Value> recognize_gated(Match<Binary> match) {
  if (match.output().dtype() != DType::kFloat32) return std::nullopt;
  const WithScalar outer = without_scaling(match.output());
  const auto product = match_binary(outer.x, BinaryFn::kMul);
  if (!product) return std::nullopt;
  for (const auto& [side, other] : {*product, Operands{product->b, product->a}}) {
    const WithScalar gate = without_scaling(other);
    // The activation's input may itself be a scaled value, so try it both ways.
    const auto halved = match_with_scalar(side, BinaryFn::kMul);
    for (const WithScalar& x : {WithScalar{side, 1}, halved.value_or(without_scaling(side))}) {
      const auto fn = gated_function(x.x, gate.x, outer.scalar * gate.scalar * x.scalar);
      if (fn) return unary(*fn, x.x);
    }
  }
  return std::nullopt;
}

}  // namespace

Rules activation_rules() { return {recognize_gated}; }

}  // namespace kiln
