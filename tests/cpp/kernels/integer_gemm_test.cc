#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "common/op_defs/elementwise_program.h"
#include "kernels/cpu/int8/conv.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/int8/matmul.h"
#include "kernels/cpu/int8/weights.h"
#include "kernels/cpu/int8/winograd.h"
#include "kernels/cpu/simd/instruction_set.h"
#include "kernels/random_bytes.h"

namespace kiln::cpu {
namespace {

/// Stored [column][k]. They allow the given run at least, or are of any size if that is 0.
class RandomWeights {
 public:
  RandomWeights(int64_t columns, int64_t depth, int int16_steps, Dice& dice,
                bool is_symmetric = false)
      : depth_(depth),
        is_unsigned_(!is_symmetric && dice.flip()),
        bytes_(columns * depth),
        zero_points_(random_bytes(is_symmetric || dice.flip() ? 0
                                  : dice.flip()               ? 1
                                                              : columns,
                                  dice)) {
    const int limit = int16_steps == 0 ? 128 : kInt16SumLimit / (2 * int16_steps);
    for (uint8_t& byte : bytes_) byte = dice.between(-limit, limit - 1) + (is_unsigned_ ? 128 : 0);
  }

  IntegerWeights view() const {
    return {bytes_.data(), is_unsigned_, zero_points_.data(), std::ssize(zero_points_)};
  }

  /// Less its zero point.
  std::vector<int32_t> column(int64_t n) const {
    const int32_t zero = zero_points_.empty() ? 0 : value(zero_points_[n % zero_points_.size()]);
    std::vector<int32_t> weights(depth_);
    for (int64_t k = 0; k < depth_; ++k) weights[k] = value(bytes_[n * depth_ + k]) - zero;
    return weights;
  }

 private:
  int32_t value(uint8_t byte) const { return is_unsigned_ ? byte : static_cast<int8_t>(byte); }

  int64_t depth_;
  bool is_unsigned_;
  std::vector<uint8_t> bytes_;
  std::vector<uint8_t> zero_points_;
};

/// Dense sums, without the integer bias, and the scales of their left operand.
struct Sums {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  std::vector<int32_t> values;
  float scale;
  std::vector<float> row_scales;
};

/// `windows` is [row][group][k], less its zero points.
std::vector<int32_t> multiply(const std::vector<int32_t>& windows, const RandomWeights& weights,
                              const Sums& shape, int64_t groups) {
  std::vector<int32_t> sums(shape.rows * shape.columns);
  for (int64_t n = 0; n < shape.columns; ++n) {
    const std::vector<int32_t> column = weights.column(n);
    for (int64_t m = 0; m < shape.rows; ++m) {
      const int32_t* a = windows.data() + (m * groups + n * groups / shape.columns) * shape.depth;
      const int32_t* b = column.data();
      int32_t sum = 0;
      for (int64_t k = 0; k < shape.depth; ++k) sum += a[k] * b[k];
      sums[m * shape.columns + n] = sum;
    }
  }
  return sums;
}

/// One element of the result before `post`, in units of `unit`.
float before_post(const Sums& sums, const IntegerEpilogue& e, int64_t m, int64_t n, float unit) {
  const int32_t sum = sums.values[m * sums.columns + n] + (e.integer_bias ? e.integer_bias[n] : 0);
  const float weight_scale = e.weight_scale_count ? e.weight_scales[n % e.weight_scale_count] : 1;
  float scale = sums.scale * weight_scale / unit;
  if (!sums.row_scales.empty()) scale *= sums.row_scales[m];
  float y = sum * scale + (e.bias ? e.bias[n] / unit : 0);
  const int64_t at = m * e.residual_stride + n;
  if (e.float_residual) y += e.float_residual[at] * (1 / unit);
  if (e.byte_residual) {
    y += (e.byte_residual[at] - e.residual_scale.zero_point) * (e.residual_scale.scale / unit);
  }
  return std::clamp(y, e.lo / unit, e.hi / unit);
}

using Kernel = std::function<void(const IntegerEpilogue&, Workspace&)>;

/// Checks raw sums, floats and bytes, with a random epilogue. Gaps in the output must stay.
void expect_results(const Sums& sums, Dice& dice, const Kernel& kernel) {
  static const ElementwiseProgram negation = {.steps = {{static_cast<uint8_t>(UnaryFn::kNeg), 0}}};
  const int64_t columns = sums.columns, stride = columns + (dice.flip() ? 0 : 3);
  const int64_t size = span_of(sums.rows, columns, stride);
  // Scales bring the results to about 1, so that few of them saturate.
  const float typical = 1e-4f / std::sqrt(sums.depth + 1.0f);
  std::vector<int32_t> integers(columns);
  for (int32_t& bias : integers) bias = dice.between(-5000, 5000);
  const Guarded integer_bias(integers);
  const Guarded scales(random_floats(columns, columns, typical, 2 * typical));
  const Guarded bias(dice.floats(columns)), floats(dice.floats(size));
  const Guarded bytes(random_bytes(size, dice)), table(random_bytes(256, dice));

  IntegerEpilogue base = {.output_stride = stride,
                          .integer_bias = dice.flip() ? integer_bias.data() : nullptr,
                          .weight_scales = scales.data(),
                          .weight_scale_count = dice.flip() ? columns : dice.between(0, 3) > 0,
                          .bias = dice.flip() ? bias.data() : nullptr,
                          .residual_stride = stride,
                          .residual_scale = random_scale(dice, 0.005f),
                          .post = dice.between(0, 3) == 0 ? &negation : nullptr,
                          .output_scale = random_scale(dice, 0.03f),
                          .table = dice.between(0, 3) == 0 ? table.data() : nullptr};
  const int64_t residual = dice.between(0, 3);
  if (residual == 0) base.float_residual = floats.data();
  if (residual == 1) base.byte_residual = bytes.data();
  if (dice.flip()) base.lo = -0.5f;
  if (dice.flip()) base.hi = 0.75f;
  if (dice.flip()) base.output_scale.zero_point = 0;
  if (dice.between(0, 3) == 0) {
    // What follows most ReLUs has a path of its own.
    base = {.output_stride = stride,
            .integer_bias = base.integer_bias,
            .weight_scales = scales.data(),
            .weight_scale_count = columns,
            .lo = 0,
            .output_scale = {0.004f}};
  }
  const bool in_place = dice.flip();

  const std::vector<int32_t> unwritten(size, -7);
  std::vector<int32_t> want_sums = unwritten;
  std::vector<float> want_floats = floats.contents();
  std::vector<uint8_t> want_bytes = bytes.contents();
  for (int64_t m = 0; m < sums.rows; ++m) {
    for (int64_t n = 0, at = m * stride; n < columns; ++n, ++at) {
      want_sums[at] = sums.values[m * columns + n] + (base.integer_bias ? integers[n] : 0);
      want_floats[at] = before_post(sums, base, m, n, 1) * (base.post ? -1 : 1);
      const auto [unit, zero_point] = base.output_scale;
      const uint8_t q =
          to_byte(base.post ? want_floats[at] * (1 / unit) : before_post(sums, base, m, n, unit),
                  zero_point);
      want_bytes[at] = base.table ? base.table[q] : q;
    }
  }

  expect_exactly(unwritten, want_sums, [&](int32_t* output, Workspace& workspace) {
    IntegerEpilogue epilogue = base;
    epilogue.sums = output;
    kernel(epilogue, workspace);
  });
  expect_exactly(floats.contents(), want_floats, [&](float* output, Workspace& workspace) {
    IntegerEpilogue epilogue = base;
    epilogue.floats = output;
    if (in_place && base.float_residual) epilogue.float_residual = output;
    kernel(epilogue, workspace);
  });
  expect_exactly(bytes.contents(), want_bytes, [&](uint8_t* output, Workspace& workspace) {
    IntegerEpilogue epilogue = base;
    epilogue.bytes = output;
    if (in_place && base.byte_residual) epilogue.byte_residual = output;
    kernel(epilogue, workspace);
  });
}

int random_run(Dice& dice) { return dice.flip() ? kMaxInt16Steps : dice.between(0, 2); }

void check_integer_matmul(int64_t m, int64_t n, int64_t k, Dice& dice) {
  SCOPED_TRACE(fmt::format("{}x{}x{}", m, n, k));
  const int int16_steps = random_run(dice);
  const RandomWeights weights(n, k, int16_steps, dice);
  const Guarded packed(std::vector<std::byte>(packed_integer_matrix_size(k, n)));
  pack_integer_matrix(k, n, weights.view(), {1, k}, packed.data());
  ASSERT_GE(packed_part<IntegerHeader>(packed.data(), 0)->int16_steps, int16_steps);

  const int64_t stride = k + dice.between(0, 2);
  const Guarded a(random_bytes(span_of(m, k, stride), dice)), zero_points(random_bytes(m, dice));
  IntegerMatmul gemm = {m, n, k, a.data(), stride, random_scale(dice, 1)};
  gemm.packed_b = packed.data();
  Sums sums = {.rows = m, .columns = n, .depth = k, .scale = gemm.a_scale.scale};
  if (dice.flip()) gemm.row_zero_points = zero_points.data();
  if (dice.flip()) {
    sums.scale = 1;
    sums.row_scales = random_floats(m, k, 0.5f, 1.5f);
    gemm.row_scales = sums.row_scales.data();
  }
  std::vector<int32_t> rows;
  for (int64_t i = 0; i < m; ++i) {
    const int32_t zero = gemm.row_zero_points ? gemm.row_zero_points[i] : gemm.a_scale.zero_point;
    for (int64_t j = 0; j < k; ++j) rows.push_back(gemm.a[i * stride + j] - zero);
  }
  sums.values = multiply(rows, weights, sums, 1);
  expect_results(sums, dice, [&](const IntegerEpilogue& epilogue, Workspace& workspace) {
    gemm.epilogue = epilogue;
    integer_matmul(gemm, workspace);
  });
}

/// Returns [pixel][group][y][x][channel], less the zero point.
std::vector<int32_t> list_windows(const IntegerConv& conv) {
  const ConvFilter& filter = conv.filter;
  const Extent in = conv.input_size, out = conv.output_size;
  std::vector<int32_t> windows;
  for (int64_t pixel = 0; pixel < conv.batch * out.area(); ++pixel) {
    const int64_t top = pixel % out.area() / out.width * filter.stride.height - conv.padding.height;
    const int64_t left = pixel % out.width * filter.stride.width - conv.padding.width;
    for (int64_t first = 0; first < filter.input_channels; first += filter.group_inputs()) {
      for (int64_t tap = 0; tap < filter.kernel.area(); ++tap) {
        const int64_t y = top + tap / filter.kernel.width * filter.dilation.height;
        const int64_t x = left + tap % filter.kernel.width * filter.dilation.width;
        const bool is_inside = y >= 0 && y < in.height && x >= 0 && x < in.width;
        const int64_t at = (pixel / out.area() * in.area() + y * in.width + x) * conv.input_stride;
        for (int64_t c = first; c < first + filter.group_inputs(); ++c) {
          windows.push_back(is_inside ? conv.input[at + c] - conv.input_scale.zero_point : 0);
        }
      }
    }
  }
  return windows;
}

void check_conv(const ConvFilter& filter, Extent output_size, Dice& dice,
                bool is_winograd = false) {
  SCOPED_TRACE(fmt::format("{} to {} in {} groups, {}x{} taps, {}x{} pixels", filter.input_channels,
                           filter.output_channels, filter.groups, filter.kernel.height,
                           filter.kernel.width, output_size.height, output_size.width));
  const int64_t inputs = filter.group_inputs(), depth = filter.kernel.area() * inputs;
  const RandomWeights weights(filter.output_channels, depth, random_run(dice), dice, is_winograd);
  const Guarded packed(std::vector<std::byte>(packed_integer_filter_size(filter)));
  pack_integer_filter(filter, weights.view(), {depth, 1, filter.kernel.width * inputs, inputs},
                      packed.data());

  IntegerConv conv = {.filter = filter,
                      .packed_filter = packed.data(),
                      .batch = dice.between(1, 2),
                      .output_size = output_size,
                      .input_stride = filter.input_channels + (dice.flip() ? 0 : 5),
                      .input_scale = random_scale(dice, 1)};
  for (int64_t Extent::* axis : {&Extent::height, &Extent::width}) {
    const int64_t reach = (filter.kernel.*axis - 1) * filter.dilation.*axis;
    conv.padding.*axis = dice.flip() ? reach / 2 : dice.between(0, reach + 1);
    const int64_t padded = (output_size.*axis - 1) * filter.stride.*axis + reach + 1;
    conv.input_size.*axis =
        std::max<int64_t>(padded - conv.padding.*axis - dice.between(0, reach), 1);
  }
  const int64_t area = conv.input_size.area(), channels = filter.input_channels;
  const Guarded input(random_bytes(span_of(conv.batch * area, channels, conv.input_stride), dice));
  conv.input = input.data();
  Sums sums = {conv.batch * output_size.area(), filter.output_channels, depth};
  sums.scale = conv.input_scale.scale;
  sums.values = multiply(list_windows(conv), weights, sums, filter.groups);

  std::vector<float> planes(conv.batch * channels * area);
  for (int64_t i = 0; i < std::ssize(planes); ++i) {
    const int64_t pixel = i / area / channels * area + i % area;
    const uint8_t byte = conv.input[pixel * conv.input_stride + i / area % channels];
    planes[i] = (byte - conv.input_scale.zero_point + 0.3f) * conv.input_scale.scale;
  }
  const Guarded planar(planes);
  if (!is_winograd && dice.between(0, channels == 3 ? 1 : 7) == 0) {
    conv.planar_input = planar.data();
    conv.input = nullptr;
  }
  expect_results(sums, dice, [&](const IntegerEpilogue& epilogue, Workspace& workspace) {
    if (is_winograd && active_features() == (Features::kSse4 | Features::kAvx2)) {
      EXPECT_TRUE(suits_integer_winograd(conv));
    }
    conv.epilogue = epilogue;
    integer_convolve(conv, workspace);
  });
}

Extent random_extent(Dice& dice, int64_t most) {
  return {dice.between(1, most), dice.between(1, most)};
}

TEST(IntegerMatmul, MatchesPlainLoops) {
  Dice dice(1);
  for (int i = 0; i < 80; ++i) {
    const int64_t m = dice.between(1, dice.flip() ? 5 : 70), n = dice.between(1, 140);
    const int64_t k = dice.flip() ? 8 * dice.between(1, 9) : dice.between(1, 50);
    check_integer_matmul(m, n, k, dice);
  }
}

TEST(IntegerMatmul, CutsLargeProductsAmongThreads) {
  Dice dice(2);
  check_integer_matmul(700, 40, 48, dice);
  check_integer_matmul(30, 384, 96, dice);
  check_integer_matmul(20, 100, 400, dice);
  check_integer_matmul(1, 1000, 200, dice);
}

TEST(IntegerMatmul, TakesLongSumsOfAnyNumberOfRows) {
  Dice dice(8);
  for (int64_t m = 6; m < 31; ++m) check_integer_matmul(m, dice.between(1, 70), 80, dice);
}

TEST(IntegerMatmul, TakesDepthsThatEndWithinAnAmxStep) {
  Dice dice(11);
  for (const int64_t k : {57, 64, 65, 72, 127, 128, 147, 200}) {
    check_integer_matmul(dice.between(4, 100), dice.between(1, 70), k, dice);
  }
}

TEST(IntegerMatmul, TakesDepthsThatEndWithinAStretchOfPairedSums) {
  Dice dice(12);
  for (const int64_t k : {96, 99, 384, 385, 420, 800}) {
    for (int i = 0; i < 4; ++i)
      check_integer_matmul(dice.between(16, 70), dice.between(17, 70), k, dice);
  }
}

TEST(IntegerMatmul, TakesEmptySizes) {
  Dice dice(3);
  check_integer_matmul(0, 5, 8, dice);
  check_integer_matmul(5, 0, 8, dice);
  check_integer_matmul(5, 20, 0, dice);
}

TEST(IntegerConv, MatchesPlainLoops) {
  constexpr int64_t kInputs[] = {1, 3, 3, 8, 16, 20, 32};
  Dice dice(4);
  for (int i = 0; i < 90; ++i) {
    const int64_t groups = dice.flip() ? 1 : dice.between(1, 3);
    const ConvFilter filter = {groups * kInputs[i % std::size(kInputs)],
                               groups * dice.between(1, 70 / groups),
                               groups,
                               i % 5 == 0 ? Extent() : random_extent(dice, 3),
                               random_extent(dice, dice.flip() ? 1 : 3),
                               random_extent(dice, dice.flip() ? 1 : 2)};
    check_conv(filter, random_extent(dice, 7), dice);
  }
}

TEST(IntegerConv, CutsLargeImagesAmongThreads) {
  Dice dice(5);
  check_conv({3, 32, 1, {7, 7}, {2, 2}}, {19, 21}, dice);
  check_conv({3, 8, 1, {3, 3}, {2, 2}}, {2, 300}, dice);
  check_conv({16, 24, 1, {3, 3}}, {18, 17}, dice);
  check_conv({32, 192, 1, {3, 3}}, {4, 4}, dice);
  for (int i = 0; i < 4; ++i) check_conv({80, 24, 1, {3, 3}}, {5, 5}, dice);
}

TEST(IntegerWinograd, MatchesPlainLoops) {
  Dice dice(9);
  for (int i = 0; i < 8; ++i) {
    check_conv({64 * (1 + i % 2), dice.between(1, 20), 1, {3, 3}},
               {dice.between(11, 12), dice.between(14, 16)}, dice, true);
  }
  check_conv({64, 3, 1, {3, 3}}, {15, 70}, dice, true);
  check_conv({256, 33, 1, {3, 3}}, {12, 12}, dice, true);
}

TEST(IntegerDepthwise, MatchesPlainLoops) {
  Dice dice(6);
  for (int i = 0; i < 60; ++i) {
    const int64_t channels = dice.between(2, 90), side = 3 + i % 3 * 2, stride = 1 + i % 2;
    ConvFilter filter = {channels, channels, channels, {side, side}, {stride, stride}};
    if (i % 5 == 0) filter.kernel = random_extent(dice, 4);
    if (i % 7 == 0) filter.dilation = random_extent(dice, 3);
    check_conv(filter, random_extent(dice, 6), dice);
  }
  check_conv({80, 80, 80, {3, 3}}, {5, 35}, dice);
  check_conv({16, 16, 16, {3, 3}, {2, 2}}, {13, 14}, dice);
}

}  // namespace
}  // namespace kiln::cpu
