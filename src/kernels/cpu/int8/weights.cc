#include "kernels/cpu/int8/weights.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "common/base/error.h"
#include "common/base/integer.h"
#include "common/base/memory.h"
#include "kernels/cpu/int8/format.h"

namespace kiln::cpu {
namespace {

int8_t read_signed(const void* data, int64_t index, bool is_unsigned) {
  return static_cast<int8_t>(static_cast<const uint8_t*>(data)[index] ^ (is_unsigned ? 0x80 : 0));
}

int32_t zero_point_of(const IntegerWeights& weights, int64_t channel) {
  if (weights.zero_point_count == 0) return weights.is_unsigned ? -128 : 0;
  return read_signed(weights.zero_points, weights.zero_point_count == 1 ? 0 : channel,
                     weights.is_unsigned);
}

/// Reads one output channel's weights, in the order [y][x][input channel].
void read_column(const ConvFilter& filter, IntegerWeights weights, FilterStrides strides,
                 int64_t channel, int8_t* __restrict column) {
  const int64_t inputs = filter.group_inputs();
  for (int64_t y = 0; y < filter.kernel.height; ++y) {
    for (int64_t x = 0; x < filter.kernel.width; ++x, column += inputs) {
      const int64_t first = channel * strides.output + y * strides.y + x * strides.x;
      for (int64_t i = 0; i < inputs; ++i) {
        column[i] = read_signed(weights.data, first + i * strides.input, weights.is_unsigned);
      }
    }
  }
}

/// The longest run that is safe for `kInt16StepsDepth` weights of a column.
int max_safe_steps(const int8_t* weights) {
  // Each word holds four sums of 16 bits: for each pair of a quad, that of its positive weights and
  // that of its negative ones.
  uint64_t sums[kMaxInt16Steps] = {};
  for (int k = 0; k < kInt16StepsDepth; ++k) {
    const uint64_t size = std::abs(weights[k]);
    sums[k / kQuad] += size << (k % kQuad / 2 * 32 + (weights[k] < 0) * 16);
  }
  const auto fits = [](uint64_t word) {
    constexpr uint64_t kEach = 0x0001'0001'0001'0001;
    return ((word + kEach * (0x7FFF - kInt16SumLimit)) & kEach * 0x8000) == 0;
  };
  if (fits(sums[0] + sums[1] + sums[2] + sums[3])) return 4;
  if (fits(sums[0] + sums[1]) && fits(sums[2] + sums[3])) return 2;
  return std::ranges::all_of(sums, fits) ? 1 : 0;
}

/// Writes a column, which is filled out to whole int16 steps, and lowers its panel's steps to suit
/// it.
void pack_column(const IntegerLayout& layout, const int8_t* column, int64_t panel, int64_t lane,
                 std::byte* packed) {
  std::byte* quads = packed + layout.weights + panel * layout.panel_size + lane * kQuad;
  for (int64_t k = 0; k < layout.padded_depth; k += kQuad) {
    std::memcpy(quads + k * kPanelWidth, column + k, kQuad);
  }
  auto* steps = reinterpret_cast<uint8_t*>(packed + layout.steps) + panel * layout.panel_steps;
  for (int64_t i = 0; i < layout.panel_steps; ++i) {
    steps[i] = std::min<int>(lane == 0 ? kMaxInt16Steps : steps[i],
                             max_safe_steps(column + i * kInt16StepsDepth));
  }
}

}  // namespace

IntegerLayout::IntegerLayout(const ConvFilter& filter)
    : is_depthwise(filter.groups > 1 && filter.group_inputs() == 1 && filter.group_outputs() == 1),
      depth(checked_mul(filter.kernel.area(), filter.group_inputs())),
      padded_depth(std::max(round_up(depth, kDepthGrain), kDepthGrain)),
      padded_channels(round_up(filter.output_channels, kPanelWidth) + kPanelWidth),
      group_panels(is_depthwise ? 0 : ceil_div(filter.group_outputs(), kPanelWidth)),
      panel_size(checked_mul(padded_depth, kPanelWidth)),
      panel_steps(ceil_div(padded_depth, kInt16StepsDepth)) {
  const int64_t channel_array = checked_mul(padded_channels, sizeof(int32_t));
  const int64_t panels = checked_mul(filter.groups, group_panels);
  zero_points = checked_add(kColumnSums, channel_array);
  steps = checked_add(zero_points, channel_array);
  weights = checked_add(steps, round_up(checked_mul(panels, panel_steps), kAlignment));
  size = checked_add(
      weights, is_depthwise ? checked_mul(depth, channel_array) : checked_mul(panels, panel_size));
}

int64_t packed_integer_matrix_size(int64_t k, int64_t n) {
  return packed_integer_filter_size(matrix_filter(k, n));
}

void pack_integer_matrix(int64_t k, int64_t n, const IntegerWeights& weights, MatrixStrides strides,
                         std::byte* packed) {
  pack_integer_filter(matrix_filter(k, n), weights,
                      {.output = strides.column, .input = strides.row}, packed);
}

int64_t packed_integer_filter_size(const ConvFilter& filter) { return IntegerLayout(filter).size; }

void pack_integer_filter(const ConvFilter& filter, const IntegerWeights& weights,
                         FilterStrides strides, std::byte* packed) {
  KILN_ASSERT(weights.zero_point_count <= 1 || weights.zero_point_count == filter.output_channels);
  const IntegerLayout layout(filter);
  std::memset(packed, 0, layout.size);
  auto* sums = reinterpret_cast<uint32_t*>(packed + IntegerLayout::kColumnSums);
  auto* zero_points = reinterpret_cast<int32_t*>(packed + layout.zero_points);

  IntegerHeader header = {.int16_steps = kMaxInt16Steps};
  // Kept, since some models pack on every run.
  thread_local std::vector<int8_t> column;
  column.assign(layout.panel_steps * kInt16StepsDepth, 0);
  for (int64_t channel = 0; channel < filter.output_channels; ++channel) {
    read_column(filter, weights, strides, channel, column.data());
    const int32_t zero_point = zero_point_of(weights, channel);
    int64_t sum = 0, sum_of_sizes = 0;
    for (const int8_t weight : column) sum += weight, sum_of_sizes += std::abs(weight);
    sums[channel] = sum - layout.depth * zero_point;
    // The larger of the positive weights' sum and the negative ones'.
    header.largest_sum = std::max(header.largest_sum, (sum_of_sizes + std::abs(sum)) / 2 * 255);
    if (layout.is_depthwise) {
      float* taps = reinterpret_cast<float*>(packed + layout.weights) + channel;
      for (int64_t k = 0; k < layout.depth; ++k) {
        taps[k * layout.padded_channels] = column[k] - zero_point;
      }
      continue;
    }
    zero_points[channel] = zero_point;
    header.has_zero_points |= zero_point != 0;
    const int64_t place = channel % filter.group_outputs();
    pack_column(layout, column.data(),
                channel / filter.group_outputs() * layout.group_panels + place / kPanelWidth,
                place % kPanelWidth, packed);
  }
  const auto* steps = packed_part<uint8_t>(packed, layout.steps);
  for (int64_t i = 0; i < filter.groups * layout.group_panels * layout.panel_steps; ++i) {
    header.int16_steps = std::min<int32_t>(header.int16_steps, steps[i]);
  }
  std::memcpy(packed, &header, sizeof(header));
}

}  // namespace kiln::cpu
