#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/conv/box_grid.h"
#include "kernels/cpu/conv/winograd_line.h"
#include "kernels/cpu/conv/winograd_line_scheme.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

double value_at(const LinePolynomial& polynomial, double x) {
  double value = 0;
  for (int power = kMaxLinePoints; power-- > 0;) value = value * x + polynomial[power];
  return value;
}

/// The weights at a finite point are their polynomial's value there, divided by this.
double divisor_at(const LineScheme& scheme, int point) {
  return value_at(vanishing_polynomial(scheme.points() - 1, point), kLinePoints[point]);
}

/// One piece of one panel of a filter.
struct PanelPiece {
  int64_t group;
  int64_t column;
  int64_t length;
  /// Its first tap in the order [z][y][x], and the distance to the next.
  int64_t tap;
  int64_t tap_step;
  /// Where each point's rows begin in the packed filter. Infinity has none unless it is whole.
  std::array<int64_t, kMaxLinePoints> offsets;
};

template <class Visit>
void for_each_piece(const ConvFilter& filter, const LineScheme& scheme, const Visit& visit) {
  const ImageBox kernel = ImageBox::whole(with_batch(1, filter.kernel));
  ImageBox others = kernel;
  others[scheme.axis] = {0, 1};
  ImageBox::Sizes unit = {};
  unit[scheme.axis] = scheme.stride;
  const int64_t inputs = filter.group_inputs();
  const int64_t columns = round_up(filter.group_outputs(), kPanelWidth);
  const int64_t matrix = scheme.segments(0) * inputs * columns;
  const int last = scheme.points() - 1;
  const int64_t group_size = last * matrix + scheme.segments(last) * inputs * columns;
  for (int64_t group = 0; group < filter.groups; ++group) {
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      int64_t segment = 0;
      for (int64_t piece = 0; piece < scheme.pieces; ++piece) {
        others.for_each([&](ImageBox::Sizes tap) {
          tap[scheme.axis] = scheme.first_tap(piece);
          PanelPiece part = {group, column, scheme.length(piece), kernel.index_of(tap),
                             kernel.index_of(unit)};
          for (int point = 0; point <= last; ++point) {
            part.offsets[point] =
                group * group_size + point * matrix +
                (column * scheme.segments(point) + segment * kPanelWidth) * inputs;
          }
          visit(part);
          ++segment;
        });
      }
    }
  }
}

/// to = factor * from, added to the old `to` unless `is_first`.
void accumulate_scaled(bool is_first, float factor, const float* from, int64_t count,
                       float* __restrict to) {
  if (is_first) std::fill_n(to, count, 0.0f);
  for (int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

}  // namespace

LineScheme::LineScheme(const ConvFilter& filter, ConvAlgorithm algorithm)
    : axis(algorithm == ConvAlgorithm::kWinogradWidth    ? 3
           : algorithm == ConvAlgorithm::kWinogradHeight ? 2
                                                         : 1),
      kernel(with_batch(1, filter.kernel)[axis]),
      stride(with_batch(1, filter.stride)[axis]),
      dilation(with_batch(1, filter.dilation)[axis]),
      other_taps(filter.kernel.volume() / kernel) {
  const int64_t phase_taps = ceil_div(kernel, stride);
  const bool is_cut = phase_taps > kMaxLineTaps;
  taps = static_cast<int>(is_cut ? kLineTile : phase_taps);
  // The pieces of all phases that start at the same tile span this many taps.
  const int64_t round = taps * stride;
  const int64_t rounds = kernel / round, rest = kernel % round;
  pieces = rounds * stride + std::min(rest, stride);
  whole_pieces = rounds * stride + std::max<int64_t>(rest - (round - stride), 0);
}

int64_t LineScheme::length(int64_t piece) const {
  return std::min<int64_t>(ceil_div(kernel - first_tap(piece), stride), taps);
}

bool is_line_winograd(ConvAlgorithm algorithm) {
  using enum ConvAlgorithm;
  return algorithm == kWinogradWidth || algorithm == kWinogradHeight || algorithm == kWinogradDepth;
}

bool supports_line_winograd(const ConvFilter& filter, ConvAlgorithm algorithm) {
  const LineScheme scheme(filter, algorithm);
  return scheme.taps > 1 && (scheme.stride == 1 || scheme.dilation == 1);
}

int64_t packed_line_winograd_size(const ConvFilter& filter, ConvAlgorithm algorithm) {
  const LineScheme scheme(filter, algorithm);
  const int last = scheme.points() - 1;
  const int64_t segments =
      checked_add(checked_mul(last, scheme.segments(0)), scheme.segments(last));
  return checked_mul(checked_mul(segments, filter.groups),
                     packed_matrix_size(filter.group_inputs(), filter.group_outputs()));
}

void pack_line_winograd(const ConvFilter& filter, ConvAlgorithm algorithm, const float* weights,
                        FilterStrides strides, float* packed) {
  constexpr int64_t kBand = 32;
  const LineScheme scheme(filter, algorithm);
  const int finite = scheme.points() - 1;
  float factors[kMaxLinePoints][kMaxLineTaps];
  for (int point = 0; point < finite; ++point) {
    double power = 1 / divisor_at(scheme, point);
    for (float& factor : factors[point])
      factor = static_cast<float>(power), power *= kLinePoints[point];
  }
  const int64_t inputs = filter.group_inputs(), outputs = filter.group_outputs();
  for_each_piece(filter, scheme, [&](const PanelPiece& piece) {
    for (int64_t first = 0; first < inputs; first += kBand) {
      const int64_t rows = std::min(inputs - first, kBand), count = rows * kPanelWidth;
      for (int64_t i = 0; i < piece.length; ++i) {
        const int64_t tap = piece.tap + i * piece.tap_step;
        float panel[kBand * kPanelWidth];
        pack_matrix(rows, std::min(outputs - piece.column, kPanelWidth),
                    weights + (piece.group * outputs + piece.column) * strides.output +
                        first * strides.input + tap / filter.kernel.width * strides.y +
                        tap % filter.kernel.width * strides.x,
                    {strides.input, strides.output}, panel);
        float* to = packed + first * kPanelWidth;
        for (int point = 0; point < finite; ++point) {
          accumulate_scaled(i == 0, factors[point][i], panel, count, to + piece.offsets[point]);
        }
        if (i + 1 == scheme.taps) std::copy_n(panel, count, to + piece.offsets[finite]);
      }
    }
  });
}

void unpack_line_winograd(const ConvFilter& filter, ConvAlgorithm algorithm, const float* packed,
                          float* direct) {
  // Lagrange's interpolation through as many points as a piece has taps.
  const LineScheme scheme(filter, algorithm);
  const int64_t count = filter.group_inputs() * kPanelWidth;
  const int64_t columns = round_up(filter.group_outputs(), kPanelWidth);
  for_each_piece(filter, scheme, [&](const PanelPiece& piece) {
    const int64_t panel = (piece.group * columns + piece.column) / kPanelWidth;
    for (int point = 0; point < piece.length; ++point) {
      const LinePolynomial basis = vanishing_polynomial(static_cast<int>(piece.length), point);
      const double scale = divisor_at(scheme, point) / value_at(basis, kLinePoints[point]);
      for (int64_t i = 0; i < piece.length; ++i) {
        const int64_t tap = panel * filter.kernel.volume() + piece.tap + i * piece.tap_step;
        accumulate_scaled(point == 0, static_cast<float>(basis[i] * scale),
                          packed + piece.offsets[point], count, direct + tap * count);
      }
    }
  });
}

}  // namespace kiln::cpu
