#include "kernels/cpu/conv/winograd_line_transforms.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/conv/outliers.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_line_transforms.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// How much of each point's product goes into one output of a tile.
constexpr LinePolynomial output_row(int points, int output) {
  LinePolynomial row = {};
  for (int point = 0; point + 1 < points; ++point) {
    row[point] = 1;
    for (int i = 0; i < output; ++i) row[point] *= kLinePoints[point];
  }
  row[points - 1] = output + 1 == kLineTile ? 1 : 0;
  return row;
}

/// `sum` plus the first `kCount` terms, each times its constant factor.
template <LinePolynomial kFactors, int kCount, int kPoints>
HWY_INLINE Floats add_terms(Floats sum, const Floats (&terms)[kPoints]) {
  if constexpr (kCount > 0) {
    constexpr auto kFactor = static_cast<float>(kFactors[kCount - 1]);
    if constexpr (kFactor == 1) {
      sum = hn::Add(sum, terms[kCount - 1]);
    } else if constexpr (kFactor == -1) {
      sum = hn::Sub(sum, terms[kCount - 1]);
    } else if constexpr (kFactor != 0) {
      sum = hn::MulAdd(splat(kFactor), terms[kCount - 1], sum);
    }
    return add_terms<kFactors, kCount - 1>(sum, terms);
  }
  return sum;
}

/// A point's value is the pixels weighted by its vanishing polynomial, whose last factor is 1.
template <int kPoints, int... kPoint>
HWY_INLINE void store_points(const Floats (&pixels)[kPoints], float* to, int64_t stride,
                             std::integer_sequence<int, kPoint...>) {
  constexpr auto kDegree = [](int point) {
    return point + 1 < kPoints ? kPoints - 2 : kPoints - 1;
  };
  ((store(add_terms<vanishing_polynomial(kPoints - 1, kPoint), kDegree(kPoint)>(
              pixels[kDegree(kPoint)], pixels),
          to),
    advance(to, stride)),
   ...);
}

template <int kPoints>
void transform_inputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                      const float* zero_pixel, const LinePoints& to, TileEnergy* energy) {
  const int64_t channels = conv.filter.input_channels, point_stride = to.point_stride;
  float* points = to.data;
  for (const LineTile& tile : tiles) {
    const float* pixels[kPoints];
    Floats squares[kPoints];
    for (int i = 0; i < kPoints; ++i) {
      const bool is_inside = i >= tile.begin && i < tile.end;
      pixels[i] = is_inside ? conv.input + (tile.pixel + i * step) * conv.input_stride : zero_pixel;
      squares[i] = splat(kNoEnergy);
    }
    for_each_vector(channels, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
      Floats values[kPoints];
      for (int i = 0; i < kPoints; ++i) {
        values[i] = part.load(pixels[i] + channel);
        squares[i] = hn::MulAdd(values[i], values[i], squares[i]);
      }
      store_points(values, points + channel, point_stride,
                   std::make_integer_sequence<int, kPoints>());
    });
    float total = 0, least = kInfinity;
    for (int i = 0; i < kPoints; ++i) {
      total += energy->pixels[i] = sum_of_lanes(squares[i]);
      least = std::min(least, energy->pixels[i]);
    }
    (energy++)->is_even = total < kOutlierRatio * least;
    points += to.tile_stride;
  }
}

template <int kPoints>
void transform_outputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                       const LinePoints& from) {
  const int64_t channels = conv.filter.output_channels, point_stride = from.point_stride;
  const int64_t output_step = step * conv.output_stride;
  // With a program to run, each tile's outputs first take the place of its products.
  const bool gathers = conv.epilogue.post != nullptr;
  float* points = from.data;
  for (const LineTile& tile : tiles) {
    Epilogue epilogue = conv.epilogue.at(tile.pixel, 0);
    epilogue.residual_stride *= step;
    const OutputWriter writer(epilogue,
                              gathers ? points : conv.output + tile.pixel * conv.output_stride,
                              gathers ? point_stride : output_step);
    for_each_vector(tile.end > 0 ? channels : 0, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
      Floats products[kPoints];
      for (int i = 0; i < kPoints; ++i)
        products[i] = part.load(points + i * point_stride + channel);
      const Floats bias = writer.bias(channel, part);
      Floats sums[kLineTile] = {add_terms<output_row(kPoints, 0), kPoints>(bias, products),
                                add_terms<output_row(kPoints, 1), kPoints>(bias, products),
                                add_terms<output_row(kPoints, 2), kPoints>(bias, products),
                                add_terms<output_row(kPoints, 3), kPoints>(bias, products)};
      writer.write(sums, tile.end, 0, channel, part);
    });
    points += from.tile_stride;
  }
  if (!gathers) return;

  apply_in_place(*conv.epilogue.post, from.data, std::ssize(tiles),
                 (kLineTile - 1) * point_stride + channels, from.tile_stride);
  points = from.data;
  for (const LineTile& tile : tiles) {
    float* to = conv.output + tile.pixel * conv.output_stride;
    for (int i = 0; i < tile.end; ++i) {
      for_each_vector(channels, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
        part.store(part.load(points + i * point_stride + channel), to + i * output_step + channel);
      });
    }
    points += from.tile_stride;
  }
}

void line_inputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                 const float* zero_pixel, const LinePoints& to, TileEnergy* energies) {
  constexpr std::array kByPoints = {transform_inputs<5>, transform_inputs<6>, transform_inputs<7>,
                                    transform_inputs<8>};
  kByPoints[to.points - 5](conv, tiles, step, zero_pixel, to, energies);
}

void line_outputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                  const LinePoints& from) {
  constexpr std::array kByPoints = {transform_outputs<5>, transform_outputs<6>,
                                    transform_outputs<7>, transform_outputs<8>};
  kByPoints[from.points - 5](conv, tiles, step, from);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void transform_line_inputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                           const float* zero_pixel, const LinePoints& to, TileEnergy* energies) {
  KILN_DISPATCH(line_inputs)(conv, tiles, step, zero_pixel, to, energies);
}

void transform_line_outputs(const ConvParams& conv, std::span<const LineTile> tiles, int64_t step,
                            const LinePoints& from) {
  KILN_DISPATCH(line_outputs)(conv, tiles, step, from);
}

}  // namespace kiln::cpu
#endif
