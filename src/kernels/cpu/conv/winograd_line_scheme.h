#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/conv/conv.h"

// Winograd's F(4, r) along one axis of a filter, for r from 2 to 5. The taps along that axis are
// cut into *pieces* of up to r: one for each phase of the stride, and a new one after every four
// taps of a phase that has more than five. As a tile is four outputs long too, a later piece reads
// the transformed input of a later tile, so each part of the input is transformed just once.
//
// All of this is part of the format of the weights.

namespace kiln::cpu {

inline constexpr int kLineTile = 4;
inline constexpr int kMaxLineTaps = 5;
inline constexpr int kMaxLinePoints = kLineTile + kMaxLineTaps - 1;

/// F(4, r) samples its polynomials at the first r + 2 of these, and last at infinity.
inline constexpr std::array<double, kMaxLinePoints - 1> kLinePoints = {0, 1, -1, 0.5, -2, 2, -0.5};

/// Lowest power first.
using LinePolynomial = std::array<double, kMaxLinePoints>;

/// The product of (x - point) over the first `count` points, but for number `omitted`.
constexpr LinePolynomial vanishing_polynomial(int count, int omitted) {
  LinePolynomial product = {1};
  for (int i = 0; i < count; ++i) {
    if (i == omitted) continue;
    for (int power = kMaxLinePoints - 1; power >= 0; --power) {
      product[power] = (power > 0 ? product[power - 1] : 0) - kLinePoints[i] * product[power];
    }
  }
  return product;
}

struct LineScheme {
  /// For `kWinogradWidth`, `kWinogradHeight` or `kWinogradDepth`.
  LineScheme(const ConvFilter& filter, ConvAlgorithm algorithm);

  int points() const { return kLineTile + taps - 1; }

  /// Piece `i` takes the phase `i % stride`, from the tile `i / stride` further on.
  int64_t first_tap(int64_t piece) const {
    return piece / stride * kLineTile * stride + piece % stride;
  }
  int64_t length(int64_t piece) const;

  /// The rows of a point's matrix are [piece][tap of the other axes][input channel]. A piece of
  /// fewer than `taps` is zero at infinity, and left out there.
  int64_t segments(int point) const {
    return (point + 1 < points() ? pieces : whole_pieces) * other_taps;
  }

  /// Of an `ImageBox`.
  int axis;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t other_taps;
  /// The r of F(4, r).
  int taps;
  int64_t pieces;
  /// Those of full length, which come first.
  int64_t whole_pieces;
};

}  // namespace kiln::cpu
