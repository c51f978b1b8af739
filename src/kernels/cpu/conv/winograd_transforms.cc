#include "kernels/cpu/conv/winograd_transforms.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/conv/outliers.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_transforms.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

constexpr float kA = kWinogradA;
constexpr float kB = kWinogradB;

/// a * x + y
HWY_INLINE Floats scale_add(float a, Floats x, Floats y) { return hn::MulAdd(splat(a), x, y); }

// The transforms along one axis, in place: from pixels to sample points, and from the products at
// those points back to pixels, which are left in the first two or four places.

HWY_INLINE void to_points(Floats (&d)[4]) {
  const Floats d1 = d[1], d2 = d[2];
  d[0] = hn::Sub(d[0], d2);
  d[1] = hn::Add(d2, d1);
  d[2] = hn::Sub(d2, d1);
  d[3] = hn::Sub(d[3], d1);
}

HWY_INLINE void to_points(Floats (&d)[6]) {
  const Floats even_a = scale_add(-kB * kB, d[2], d[4]);
  const Floats odd_a = scale_add(-kB * kB, d[1], d[3]);
  const Floats even_b = scale_add(-kA * kA, d[2], d[4]);
  const Floats odd_b = scale_add(-kA * kA, d[1], d[3]);
  d[0] = scale_add(-kA * kA, scale_add(-kB * kB, d[0], d[2]), even_a);
  d[5] = scale_add(-kA * kA, odd_a, scale_add(-kB * kB, d[3], d[5]));
  d[1] = scale_add(kA, odd_a, even_a);
  d[2] = hn::NegMulAdd(splat(kA), odd_a, even_a);
  d[3] = scale_add(kB, odd_b, even_b);
  d[4] = hn::NegMulAdd(splat(kB), odd_b, even_b);
}

HWY_INLINE void to_pixels(Floats (&m)[4]) {
  m[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
  m[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
}

HWY_INLINE void to_pixels(Floats (&m)[6]) {
  const Floats even_a = hn::Add(m[1], m[2]), odd_a = hn::Sub(m[1], m[2]);
  const Floats even_b = hn::Add(m[3], m[4]), odd_b = hn::Sub(m[3], m[4]);
  m[0] = hn::Add(m[0], hn::Add(even_a, even_b));
  m[1] = scale_add(kA, odd_a, hn::Mul(splat(kB), odd_b));
  m[2] = scale_add(kA * kA, even_a, hn::Mul(splat(kB * kB), even_b));
  m[3] = scale_add(kA * kA * kA, odd_a, scale_add(kB * kB * kB, odd_b, m[5]));
}

/// Follows the top left output pixel of a run of tiles.
struct TileCursor {
  int64_t side;
  Extent size;
  int64_t image, y, x;

  TileCursor(const ConvParams& conv, int64_t tile)
      : side(winograd_tile_side(conv.algorithm)), size(conv.output_size) {
    const int64_t across = ceil_div(size.width, side);
    const int64_t down = ceil_div(size.height, side);
    image = tile / across / down;
    y = tile / across % down * side;
    x = tile % across * side;
  }

  /// How much of the tile lies in the image.
  Extent outputs() const {
    return {std::min(size.height - y, side), std::min(size.width - x, side)};
  }

  void advance() {
    if ((x += side) < size.width) return;
    x = 0;
    if ((y += side) < size.height) return;
    y = 0;
    ++image;
  }
};

HWY_INLINE Floats add_square(Floats sum, Floats x) { return hn::MulAdd(x, x, sum); }

/// Compares the tile with the window of each of its `outputs`.
template <int kPoints>
HWY_NOINLINE bool holds_outlier(const float* const (&pixels)[kPoints][kPoints], int64_t channels,
                                Extent outputs) {
  float energies[kPoints][kPoints];
  float total = 0;
  for (int i = 0; i < kPoints; ++i) {
    for (int j = 0; j < kPoints; ++j) {
      Floats sum = splat(kNoEnergy);
      for_each_vector(channels, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
        sum = add_square(sum, part.load(pixels[i][j] + channel));
      });
      total += energies[i][j] = sum_of_lanes(sum);
    }
  }
  for (int64_t y = 0; y < outputs.height; ++y) {
    for (int64_t x = 0; x < outputs.width; ++x) {
      float window = 0;
      for (int tap = 0; tap < 9; ++tap) window += energies[y + tap / 3][x + tap % 3];
      if (drowns_window(total, window, 9 * channels)) return true;
    }
  }
  return false;
}

/// The plane under a tap of an output plane, both counted through the batch, or -1 for padding.
int64_t input_plane(const ConvParams& conv, int64_t output, int64_t tap) {
  const int64_t depth = conv.output_size.depth;
  const int64_t z = output % depth * conv.filter.stride.depth - conv.padding.depth +
                    tap * conv.filter.dilation.depth;
  return z >= 0 && z < conv.input_size.depth ? output / depth * conv.input_size.depth + z : -1;
}

/// Transforms the plane under tap `z` of the kernel.
template <int kSide>
void transform_inputs(const WinogradJob& job, const WinogradTiles& to, int64_t z) {
  const ConvParams& conv = job.conv;
  constexpr int kPoints = kSide + 2;
  const Extent size = conv.input_size;
  const int64_t channels = conv.filter.input_channels;
  const int64_t point_stride = to.point_stride;
  TileCursor at(conv, to.tiles.begin);
  for (int64_t tile = 0; tile < to.tiles.size(); ++tile, at.advance()) {
    const int64_t plane = conv.is_flat() ? at.image : input_plane(conv, at.image, z);
    const float* pixels[kPoints][kPoints];
    for (int i = 0; i < kPoints; ++i) {
      const uint64_t y = at.y + i - conv.padding.height;
      for (int j = 0; j < kPoints; ++j) {
        const uint64_t x = at.x + j - conv.padding.width;
        pixels[i][j] =
            plane >= 0 && y < size.height && x < size.width
                ? conv.input + ((plane * size.height + y) * size.width + x) * conv.input_stride
                : job.zero_pixel;
      }
    }
    float* const points = to.data + tile * to.tile_stride + z * channels;
    Floats energy[2] = {splat(kNoEnergy), splat(kNoEnergy)};
    for_each_vector(channels, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
      Floats columns[kPoints][kPoints];
      Floats line[kPoints];
      HWY_UNROLL(1)
      for (int j = 0; j < kPoints; ++j) {
        for (int i = 0; i < kPoints; ++i) line[i] = part.load(pixels[i][j] + channel);
        for (int i = 0; i < kPoints; ++i) energy[i % 2] = add_square(energy[i % 2], line[i]);
        to_points(line);
        for (int i = 0; i < kPoints; ++i) columns[j][i] = line[i];
      }
      float* point = points + channel;
      HWY_UNROLL(1)
      for (int i = 0; i < kPoints; ++i) {
        for (int j = 0; j < kPoints; ++j) line[j] = columns[j][i];
        to_points(line);
        for (int j = 0; j < kPoints; ++j, advance(point, point_stride)) store(line[j], point);
      }
    });

    // Every window holds one of a few middle pixels, so those nearly always clear the tile.
    const Extent outputs = at.outputs();
    const int first = kSide / 2;
    const int rows[] = {first, outputs.height == 4 ? 3 : first};
    const int columns[] = {first, outputs.width == 4 ? 3 : first};
    constexpr int kMiddles = kSide == 4 ? 4 : 1;
    Floats middles[kMiddles];
    for (Floats& middle : middles) middle = splat(kNoEnergy);
    for_each_vector(channels, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
      for (int i = 0; i < kMiddles; ++i) {
        middles[i] =
            add_square(middles[i], part.load(pixels[rows[i / 2]][columns[i % 2]] + channel));
      }
    });
    float least = kInfinity;
    for (const Floats middle : middles) least = std::min(least, sum_of_lanes(middle));
    const bool is_clear = sum_of_lanes(hn::Add(energy[0], energy[1])) < kOutlierRatio * least;
    bool& has_outlier = job.has_outlier[to.tiles.begin + tile];
    has_outlier = (z > 0 && has_outlier) || (!is_clear && holds_outlier(pixels, channels, outputs));
  }
}

template <int kSide>
void transform_outputs(const WinogradJob& job, const WinogradTiles& from) {
  const ConvParams& conv = job.conv;
  const bool* const has_outlier = job.has_outlier + from.tiles.begin;
  constexpr int kPoints = kSide + 2;
  const Extent size = conv.output_size;
  const int64_t channels = conv.filter.output_channels;
  const int64_t point_stride = from.point_stride;
  const OutputWriter writer(conv.epilogue, conv.output, conv.output_stride);
  TileCursor at(conv, from.tiles.begin);
  int64_t posted_x = at.x;
  for (int64_t tile = 0; tile < from.tiles.size(); ++tile, at.advance()) {
    const int64_t corner = (at.image * size.height + at.y) * size.width + at.x;
    const int64_t height = at.outputs().height;
    const int64_t width = at.outputs().width;
    const int64_t next_x = at.x + width == size.width ? 0 : at.x + width;
    if (has_outlier[tile]) {
      posted_x = next_x;
      continue;
    }
    const float* const points = from.data + tile * from.tile_stride;
    for_each_vector(channels, [&](int64_t channel, auto part) KILN_SIMD_LAMBDA {
      Floats rows[kSide][kPoints];
      Floats line[kPoints];
      HWY_UNROLL(1)
      for (int j = 0; j < kPoints; ++j) {
        const float* point = points + j * point_stride + channel;
        for (int i = 0; i < kPoints; ++i) {
          if (i > 0) advance(point, kPoints * point_stride);
          line[i] = part.load(point);
        }
        to_pixels(line);
        for (int i = 0; i < kSide; ++i) rows[i][j] = line[i];
      }
      const Floats bias = writer.bias(channel, part);
      HWY_UNROLL(1)
      for (int64_t i = 0; i < height; ++i) {
        for (int j = 0; j < kPoints; ++j) line[j] = rows[i][j];
        to_pixels(line);
        Floats sums[kSide];
        for (int j = 0; j < kSide; ++j) sums[j] = hn::Add(line[j], bias);
        writer.write(sums, width, corner + i * size.width, channel, part);
      }
    });

    // `post` waits for the end of a row of tiles, which gives it long runs.
    if (conv.epilogue.post &&
        (next_x == 0 || tile + 1 == from.tiles.size() || has_outlier[tile + 1])) {
      for (int64_t i = 0; i < height; ++i) {
        const int64_t first = corner + i * size.width - at.x + posted_x;
        apply_in_place(*conv.epilogue.post, conv.output + first * conv.output_stride,
                       at.x + width - posted_x, channels, conv.output_stride);
      }
      posted_x = next_x;
    }
  }
}

}  // namespace

void winograd_input(const WinogradJob& job, const WinogradTiles& to) {
  for (int64_t z = 0; z < job.conv.filter.kernel.depth; ++z) {
    if (job.conv.algorithm == ConvAlgorithm::kWinograd4) {
      transform_inputs<4>(job, to, z);
    } else {
      transform_inputs<2>(job, to, z);
    }
  }
}

void winograd_output(const WinogradJob& job, const WinogradTiles& from) {
  if (job.conv.algorithm == ConvAlgorithm::kWinograd4) return transform_outputs<4>(job, from);
  transform_outputs<2>(job, from);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void transform_winograd_input(const WinogradJob& job, const WinogradTiles& to) {
  KILN_DISPATCH(winograd_input)(job, to);
}

void transform_winograd_output(const WinogradJob& job, const WinogradTiles& from) {
  KILN_DISPATCH(winograd_output)(job, from);
}

}  // namespace kiln::cpu
#endif
