#include "kernels/cpu/integer_weights.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "kernels/cpu/integer_format.h"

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
void read_column(const ConvFilter& filter, const IntegerWeights& weights, FilterStrides strides,
                 int64_t channel, float* column) {
  const int64_t inputs = filter.group_inputs();
  for (int64_t y = 0; y < filter.kernel.height; ++y) {
    for (int64_t x = 0; x < filter.kernel.width; ++x) {
      const int64_t first = channel * strides.output + y * strides.y + x * strides.x;
      for (int64_t i = 0; i < inputs; ++i) {
        *column++ = read_signed(weights.data, first + i * strides.input, weights.is_unsigned);
      }
    }
  }
}

}  // namespace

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

  IntegerHeader header = {.run = kLongestRun};
  std::vector<float> column(layout.depth);
  for (int64_t channel = 0; channel < filter.output_channels; ++channel) {
    read_column(filter, weights, strides, channel, column.data());
    const int32_t zero_point = zero_point_of(weights, channel);
    uint32_t sum = 0;
    for (const float weight : column) sum += static_cast<int32_t>(weight) - zero_point;
    sums[channel] = sum;

    if (layout.is_depthwise) {
      float* taps = reinterpret_cast<float*>(packed + layout.weights) + channel;
      for (int64_t k = 0; k < layout.depth; ++k) {
        taps[k * layout.padded_channels] = column[k] - zero_point;
      }
      continue;
    }
    zero_points[channel] = zero_point;
    header.has_zero_points |= zero_point != 0;
    while (header.run > 0 && largest_group_sum(column, header.run) > kGroupLimit) header.run /= 2;

    const int64_t place = channel % filter.group_outputs();
    const int64_t lane = place % kPanelWidth;
    auto* quads = reinterpret_cast<int8_t*>(packed + layout.weights) +
                  channel / filter.group_outputs() * layout.group_size +
                  (place - lane) * layout.padded_depth + lane * kQuad;
    for (int64_t k = 0; k < layout.depth; ++k) {
      quads[k / kQuad * kQuad * kPanelWidth + k % kQuad] = static_cast<int8_t>(column[k]);
    }
  }
  std::memcpy(packed, &header, sizeof(header));
}

int safe_run(const std::byte* packed) { return packed_part<IntegerHeader>(packed, 0)->run; }

}  // namespace kiln::cpu
