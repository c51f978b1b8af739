#include "kernels/cpu/conv/winograd.h"

#include <algorithm>
#include <array>
#include <span>

#include "common/base/integer.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/conv/outliers.h"
#include "kernels/cpu/conv/winograd_transforms.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

// Measured on Skylake-SP, which has 1 MB of L2 cache.
/// Transformed elements that one worker keeps at a time.
constexpr int64_t kBlockElements = 64 * 1024;
/// Each block reads all the weights. With fewer tiles than this it would mostly wait for them.
constexpr int64_t kMinBlockTiles = 24;

/// How the three weights along an axis give their polynomial's scaled value at one sample point.
using Sampler = std::array<float, 3>;

constexpr Sampler sampler_at(double point, double divisor) {
  return {static_cast<float>(1 / divisor), static_cast<float>(point / divisor),
          static_cast<float>(point * point / divisor)};
}

/// A point's divisor is the product of its distances to the other finite points.
std::span<const Sampler> samplers(ConvAlgorithm algorithm) {
  constexpr double kA = kWinogradA, kB = kWinogradB;
  constexpr double kDivisorA = 2 * kA * kA * (kA * kA - kB * kB),
                   kDivisorB = 2 * kB * kB * (kB * kB - kA * kA);
  constexpr Sampler kAtInfinity = {0, 0, 1};
  static constexpr Sampler kTwo[] = {sampler_at(0, 1), sampler_at(1, 2), sampler_at(-1, 2),
                                     kAtInfinity};
  static constexpr Sampler kFour[] = {sampler_at(0, kA * kA * kB * kB), sampler_at(kA, kDivisorA),
                                      sampler_at(-kA, kDivisorA),       sampler_at(kB, kDivisorB),
                                      sampler_at(-kB, kDivisorB),       kAtInfinity};
  if (algorithm == ConvAlgorithm::kWinograd4) return kFour;
  return kTwo;
}

using PanelRow = float[kPanelWidth];

void sample(Sampler sampler, const PanelRow (&taps)[3], float* __restrict to) {
  for (int64_t i = 0; i < kPanelWidth; ++i) {
    to[i] = sampler[0] * taps[0][i] + sampler[1] * taps[1][i] + sampler[2] * taps[2][i];
  }
}

/// Each tile's points lie together, which gives the transforms sequential memory. An odd number of
/// cache lines between tiles puts the rows of a point's matrix in different sets.
int64_t tile_stride(int64_t points, int64_t point_stride) {
  return points * point_stride | kPanelWidth;
}

/// The room that one point of a transformed input takes.
int64_t input_point_size(const ConvFilter& filter) {
  return round_up((filter.kernel.depth - 1) * filter.input_channels +
                      round_up(filter.input_channels, kPanelWidth),
                  kPanelWidth);
}

/// Of one group at one point.
int64_t matrix_size(const ConvFilter& filter) {
  return packed_matrix_size(checked_mul(filter.kernel.depth, filter.group_inputs()),
                            filter.group_outputs());
}

/// The part of the input that some tiles are the first to read, roughly.
std::span<const float> fresh_input(const ConvParams& conv, IndexRange tiles) {
  const int64_t side = winograd_tile_side(conv.algorithm);
  const int64_t across = ceil_div(conv.output_size.width, side);
  const int64_t down = ceil_div(conv.output_size.height, side);
  const auto offset = [&](int64_t tile) {
    const int64_t row = ceil_div(tile, across);
    const int64_t line =
        row / down * conv.input_size.height + row % down * side + 2 - conv.padding.height;
    const int64_t last_pixel = std::max<int64_t>(conv.batch * conv.input_size.volume() - 1, 0);
    return std::clamp<int64_t>(line * conv.input_size.width, 0, last_pixel) * conv.input_stride;
  };
  const int64_t begin = offset(tiles.begin);
  return {conv.input + begin, conv.input + std::max(begin, offset(tiles.end))};
}

/// Multiplies the tiles at one point by that point's weights. Meanwhile it fetches the next
/// point's, or, if they are small enough to be in the cache, this point's share of
/// `upcoming_input`.
void multiply_point(const ConvParams& conv, int64_t point, const WinogradTiles& inputs,
                    const WinogradTiles& products, std::span<const float> upcoming_input = {}) {
  const ConvFilter& filter = conv.filter;
  const int64_t size = matrix_size(filter);
  const int64_t matrices = winograd_points(conv.algorithm) * filter.groups;
  for (int64_t group = 0; group < filter.groups; ++group) {
    const int64_t index = point * filter.groups + group;
    const int64_t next = index + 1 < matrices ? index + 1 : 0;
    const bool fetches_input =
        size * matrices <= kResidentWeightElements && index * size < std::ssize(upcoming_input);
    multiply_block(
        {.rows = inputs.tiles.size(),
         .columns = filter.group_outputs(),
         .a = {.data = inputs.data + point * inputs.point_stride + group * filter.group_inputs(),
               .stride = inputs.tile_stride,
               .depth = filter.kernel.depth * filter.group_inputs()},
         .packed_b = conv.packed_filter + index * size,
         .c = products.data + point * products.point_stride + group * filter.group_outputs(),
         .c_stride = products.tile_stride,
         .prefetch_b =
             fetches_input ? &upcoming_input[index * size] : conv.packed_filter + next * size});
  }
}

/// Each worker takes blocks of tiles through all three stages, within its own cache.
void convolve_by_blocks(const WinogradJob& job, int64_t tiles, int64_t num_threads,
                        Workspace& workspace) {
  const ConvParams& conv = job.conv;
  const int64_t points = winograd_points(conv.algorithm);
  const int64_t widest =
      std::max(input_point_size(conv.filter), round_up(conv.filter.output_channels, kPanelWidth));
  const int64_t wanted =
      std::min(ceil_div(tiles * points * widest, kBlockElements), tiles / kMinBlockTiles);
  const int64_t blocks = std::max<int64_t>(wanted / num_threads, 1) * num_threads;
  const int64_t stride = tile_stride(points + 1, widest);
  const auto buffers = workspace.scratch_per_worker<float>(ceil_div(tiles, blocks) * stride);
  run_tasks(blocks, num_threads > 1, workspace, [&](int64_t block, int worker) {
    // Each point's products overwrite the inputs of the point before, which halves the memory.
    const IndexRange own = even_share(tiles, blocks, block);
    const WinogradTiles inputs = {own, buffers[worker] + widest, widest, stride};
    const WinogradTiles products = {own, buffers[worker], widest, stride};
    transform_winograd_input(job, inputs);
    const auto upcoming_input = fresh_input(conv, even_share(tiles, blocks, block + 1));
    for (int64_t point = 0; point < points; ++point) {
      multiply_point(conv, point, inputs, products, upcoming_input);
    }
    transform_winograd_output(job, products);
  });
}

/// For few tiles and large weights: workers share out each stage, and read each weight just once.
void convolve_by_stages(const WinogradJob& job, int64_t tiles, Workspace& workspace) {
  const ConvParams& conv = job.conv;
  const int64_t points = winograd_points(conv.algorithm);
  const auto make_tiles = [&](int64_t channels) -> WinogradTiles {
    const int64_t point_stride = round_up(channels, kPanelWidth);
    const int64_t stride = tile_stride(points, point_stride);
    return {{0, tiles}, workspace.scratch<float>(tiles * stride), point_stride, stride};
  };
  const auto slice = [](WinogradTiles all, int64_t begin, int64_t end) {
    all.tiles = {begin, end};
    all.data += begin * all.tile_stride;
    return all;
  };
  const WinogradTiles inputs = make_tiles(input_point_size(conv.filter));
  const WinogradTiles products = make_tiles(conv.filter.output_channels);
  workspace.parallel_ranges(tiles, 1, [&](int64_t begin, int64_t end, int) {
    transform_winograd_input(job, slice(inputs, begin, end));
  });
  workspace.parallel_for(
      points, [&](int64_t point, int) { multiply_point(conv, point, inputs, products); });
  workspace.parallel_ranges(tiles, 1, [&](int64_t begin, int64_t end, int) {
    transform_winograd_output(job, slice(products, begin, end));
  });
}

/// Recovers the filter from the transformed weights, to within their rounding, in the direct
/// format.
void unpack_to_direct(const ConvParams& conv, float* direct) {
  // Along an axis, each tap is a multiple of the sample at one point, less that at another.
  struct Recovery {
    size_t point, opposite;
    float factor, opposite_factor;
  };
  const std::span<const Sampler> axis = samplers(conv.algorithm);
  const float odd = 1 / (2 * axis[1][1]);
  const Recovery taps[] = {{0, 0, 1 / axis[0][0], 0}, {1, 2, odd, odd}, {axis.size() - 1, 0, 1, 0}};

  // Each turn takes one plane of one panel.
  const int64_t panel = conv.filter.group_inputs() * kPanelWidth;
  const int64_t size = matrix_size(conv.filter) * conv.filter.groups;
  for (int64_t first = 0; first < size; first += panel) {
    for (const Recovery& y : taps) {
      for (const Recovery& x : taps) {
        const auto along_x = [&](size_t row, int64_t i) {
          const float* points = conv.packed_filter + row * axis.size() * size + first + i;
          return points[x.point * size] * x.factor - points[x.opposite * size] * x.opposite_factor;
        };
        for (int64_t i = 0; i < panel; ++i) {
          *direct++ = along_x(y.point, i) * y.factor - along_x(y.opposite, i) * y.opposite_factor;
        }
      }
    }
  }
}

void convolve_outliers(const WinogradJob& job, Workspace& workspace) {
  const ConvParams& conv = job.conv;
  const int64_t side = winograd_tile_side(conv.algorithm);
  const Extent size = conv.output_size;
  const int64_t across = ceil_div(size.width, side);
  const int64_t down = ceil_div(size.height, side);
  bool* marks = workspace.scratch<bool>(conv.batch * size.volume());
  for (int64_t line = 0; line < conv.batch * size.lines(); ++line) {
    const int64_t tile_row = line / size.height * down + line % size.height / side;
    const bool* has_outlier = job.has_outlier + tile_row * across;
    for (int64_t x = 0; x < size.width; ++x) {
      marks[line * size.width + x] = has_outlier[side == 4 ? x / 4 : x / 2];
    }
  }
  float* weights = workspace.scratch<float>(packed_direct_size(conv.filter));
  unpack_to_direct(conv, weights);
  convolve_marked(conv, weights, marks, workspace);
}

/// Transforms one plane of the kernel, for one panel. Each point's rows are `point_stride` apart.
void pack_winograd_panel(std::span<const Sampler> axis, int64_t inputs, int64_t width,
                         const float* weights, FilterStrides strides, int64_t point_stride,
                         float* packed) {
  // Several rows are transformed together, so that each point's matrix gets a long run of writes.
  constexpr int64_t kBand = 16;
  for (int64_t first = 0; first < inputs; first += kBand) {
    const int64_t rows = std::min(inputs - first, kBand);
    PanelRow half_done[kBand][6][3];  // [row][point along x][y]
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t y = 0; y < 3; ++y) {
        PanelRow taps[3];
        pack_matrix(3, width, weights + (first + row) * strides.input + y * strides.y,
                    {strides.x, strides.output}, &taps[0][0]);
        for (size_t j = 0; j < axis.size(); ++j) sample(axis[j], taps, half_done[row][j][y]);
      }
    }
    float* to = packed + first * kPanelWidth;
    for (const Sampler& vertical : axis) {
      for (size_t j = 0; j < axis.size(); ++j, to += point_stride) {
        for (int64_t row = 0; row < rows; ++row) {
          sample(vertical, half_done[row][j], to + row * kPanelWidth);
        }
      }
    }
  }
}

}  // namespace

int64_t winograd_points(ConvAlgorithm algorithm) {
  const int64_t side = winograd_tile_side(algorithm) + 2;
  return side * side;
}

int64_t winograd_tiles(ConvAlgorithm algorithm, Extent output) {
  const int64_t side = winograd_tile_side(algorithm);
  return output.depth * ceil_div(output.height, side) * ceil_div(output.width, side);
}

int64_t packed_winograd_size(const ConvFilter& filter, ConvAlgorithm algorithm) {
  return checked_mul(winograd_points(algorithm) * filter.groups, matrix_size(filter));
}

void pack_winograd(const ConvFilter& filter, ConvAlgorithm algorithm, const float* weights,
                   FilterStrides strides, float* packed) {
  const int64_t inputs = filter.group_inputs(), outputs = filter.group_outputs();
  for (int64_t group = 0; group < filter.groups; ++group) {
    for (int64_t column = 0; column < outputs; column += kPanelWidth) {
      for (int64_t z = 0; z < filter.kernel.depth; ++z, packed += inputs * kPanelWidth) {
        pack_winograd_panel(
            samplers(algorithm), inputs, std::min(outputs - column, kPanelWidth),
            weights + (group * outputs + column) * strides.output + 3 * z * strides.y, strides,
            matrix_size(filter) * filter.groups, packed);
      }
    }
  }
}

void convolve_winograd(const ConvParams& conv, Workspace& workspace) {
  const int64_t tiles = conv.batch * winograd_tiles(conv.algorithm, conv.output_size);
  const int64_t weights = packed_winograd_size(conv.filter, conv.algorithm);
  const int64_t num_threads =
      useful_workers(static_cast<double>(tiles) * weights, workspace.workers());
  float* zero_pixel = workspace.scratch<float>(conv.filter.input_channels);
  std::fill_n(zero_pixel, conv.filter.input_channels, 0.0f);
  const WinogradJob job = {conv, zero_pixel, workspace.scratch<bool>(tiles)};
  if (num_threads > 1 && tiles < num_threads * kMinBlockTiles) {
    convolve_by_stages(job, tiles, workspace);
  } else {
    convolve_by_blocks(job, tiles, num_threads, workspace);
  }
  if (std::count(job.has_outlier, job.has_outlier + tiles, true) > 0)
    convolve_outliers(job, workspace);
}

}  // namespace kiln::cpu
