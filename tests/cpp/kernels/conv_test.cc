#include "kernels/cpu/conv/conv.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include "kernels/cpu/conv/chain.h"
#include "kernels/cpu/conv/choice.h"
#include "kernels/cpu/conv/padded_regions.h"
#include "kernels/cpu/conv/pixel_folded.h"
#include "kernels/random_epilogue.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

using enum ConvAlgorithm;

/// Sums have a deviation of about 1/3.
constexpr double kConvTolerance = 1e-5;

Extent random_extent(int64_t low, int64_t high, Dice& dice) {
  return {dice.between(low, high), dice.between(low, high)};
}

Extent random_volume(int64_t low, int64_t high, Dice& dice) {
  return {dice.between(low, high), dice.between(low, high), dice.between(low, high)};
}

/// Chooses paddings on all sides, and with them the size of the output.
ConvParams random_geometry(const ConvFilter& filter, ConvAlgorithm algorithm, int64_t batch,
                           Extent size, Dice& dice) {
  ConvParams conv = {.filter = filter, .algorithm = algorithm, .batch = batch, .input_size = size};
  const auto pad = [&](int64_t Extent::* axis, int64_t& before) {
    const int64_t reach = (filter.kernel.*axis - 1) * filter.dilation.*axis + 1;
    before = dice.between(0, reach / 2 + 1);
    const int64_t padded = before + size.*axis + dice.between(0, reach / 2 + 1);
    conv.output_size.*axis = std::max<int64_t>(padded - reach, 0) / filter.stride.*axis + 1;
  };
  pad(&Extent::height, conv.padding.height);
  pad(&Extent::width, conv.padding.width);
  if (size.depth > 1 || filter.kernel.depth > 1) pad(&Extent::depth, conv.padding.depth);
  return conv;
}

ConvParams pointwise(int64_t inputs, int64_t outputs, int64_t batch, Extent size) {
  return {.filter = {inputs, outputs}, .batch = batch, .input_size = size, .output_size = size};
}

/// A convolution with random weights and a random epilogue.
class Layer {
 public:
  Layer(const ConvParams& conv, Dice& dice)
      : conv_(conv),
        strides_(oihw_strides(conv.filter)),
        weights_(dice.floats(conv.filter.output_channels * strides_.output,
                             1 / std::sqrt(static_cast<float>(strides_.output)))),
        packed_(std::vector<float>(packed_filter_size(conv.filter, conv.algorithm), NAN)),
        epilogue_(conv.batch * conv.output_size.volume(), conv.filter.output_channels, dice) {
    if (conv.in_bfloat16()) weights_ = as_bfloat16(weights_);
    pack_filter(conv.filter, conv.algorithm, weights_.data(), strides_, packed_.data());
    EXPECT_TRUE(std::ranges::none_of(packed_.span(), [](float x) { return std::isnan(x); }));
    conv_.packed_filter = packed_.data();
    conv_.output_stride = epilogue_.output_stride();
  }

  int64_t output_stride() const { return conv_.output_stride; }

  ConvParams prepare(const float* input, float* output) const {
    ConvParams conv = conv_;
    conv.input = input;
    conv.output = output;
    conv.epilogue = epilogue_.prepare(output);
    return conv;
  }

  std::vector<double> expected(const float* input) const {
    std::vector<double> sums;
    for (int64_t image = 0; image < conv_.batch; ++image) {
      for (int64_t y = 0; y < conv_.output_size.lines(); ++y) {
        for (int64_t x = 0; x < conv_.output_size.width; ++x) {
          for (int64_t channel = 0; channel < conv_.filter.output_channels; ++channel) {
            sums.push_back(sum(input, image, y, x, channel));
          }
        }
      }
    }
    return epilogue_.expected(sums);
  }

 private:
  double sum(const float* input, int64_t image, int64_t line, int64_t x, int64_t channel) const {
    const int64_t z = line / conv_.output_size.height, y = line % conv_.output_size.height;
    const ConvFilter& filter = conv_.filter;
    const Extent size = conv_.input_size;
    const int64_t inputs = filter.group_inputs();
    const int64_t pixel_stride = conv_.input_is_planar ? 1 : conv_.input_stride;
    const int64_t channel_stride = conv_.input_is_planar ? size.area() : 1;
    input += image * size.volume() * conv_.input_stride +
             channel / filter.group_outputs() * inputs * channel_stride;
    double total = 0;
    for (int64_t i = 0; i < filter.kernel.lines(); ++i) {
      const int64_t w = z * filter.stride.depth + i / filter.kernel.height * filter.dilation.depth -
                        conv_.padding.depth;
      if (w < 0 || w >= size.depth) continue;
      for (int64_t j = 0; j < filter.kernel.width; ++j) {
        const int64_t v = y * filter.stride.height +
                          i % filter.kernel.height * filter.dilation.height - conv_.padding.height;
        const int64_t u = x * filter.stride.width + j * filter.dilation.width - conv_.padding.width;
        if (v < 0 || v >= size.height || u < 0 || u >= size.width) continue;
        const float* pixel = input + ((w * size.height + v) * size.width + u) * pixel_stride;
        const float* tap = &weights_[channel * strides_.output + i * strides_.y + j];
        for (int64_t c = 0; c < inputs; ++c) {
          total += double{pixel[c * channel_stride]} * tap[c * strides_.input];
        }
      }
    }
    return total;
  }

  ConvParams conv_;
  FilterStrides strides_;
  std::vector<float> weights_;
  GuardedFloats packed_;
  RandomEpilogue epilogue_;
};

/// Also chooses the input's layout.
std::vector<float> random_input(ConvParams& conv, Dice& dice) {
  const int64_t channels = conv.filter.input_channels;
  conv.input_is_planar = (conv.algorithm == kDirect || conv.algorithm == kPixelFolded) &&
                         conv.is_flat() && dice.between(0, 3) == 0;
  conv.input_stride = channels + (conv.input_is_planar || dice.flip() ? 0 : 5);
  const std::vector<float> input =
      dice.floats(span_of(conv.batch * conv.input_size.volume(), channels, conv.input_stride));
  return conv.in_bfloat16() ? as_bfloat16(input) : input;
}

std::string describe(const ConvParams& conv) {
  const auto text = [](auto extent) {
    return fmt::format("{}x{}x{}", extent.depth, extent.height, extent.width);
  };
  const ConvFilter& filter = conv.filter;
  return fmt::format("{} of {}x{} -> {}x{}, {} groups, kernel {}, stride {}, dilation {}, pad {}",
                     conv.batch, text(conv.input_size), filter.input_channels,
                     text(conv.output_size), filter.output_channels, filter.groups,
                     text(filter.kernel), text(filter.stride), text(filter.dilation),
                     text(conv.padding));
}

void check(ConvParams conv, Dice& dice) {
  SCOPED_TRACE(describe(conv));
  const GuardedFloats input(random_input(conv, dice));
  const Layer layer(conv, dice);
  expect_kernel(layer.expected(input.data()), kConvTolerance, 0,
                [&](float* output, Workspace& workspace) {
                  convolve(layer.prepare(input.data(), output), workspace);
                });
}

void check(const ConvFilter& filter, ConvAlgorithm algorithm, Extent size, Dice& dice) {
  check(random_geometry(filter, algorithm, dice.between(1, 2), size, dice), dice);
}

TEST(Conv, DirectMatchesOnAnyFilter) {
  Dice dice(1);
  for (int round = 0; round < 60; ++round) {
    const int64_t groups = dice.flip() ? 1 : dice.between(2, 3);
    const ConvFilter filter = {
        groups * dice.between(1, 24), groups * dice.between(1, 24), groups,
        random_extent(1, 4, dice),    random_extent(1, 3, dice),    random_extent(1, 2, dice)};
    check(filter, kDirect, random_extent(1, 11, dice), dice);
  }
  for (int round = 0; round < 8; ++round) check(pointwise(9, 21, 2, {3, 5}), dice);
}

TEST(Conv, DirectMatchesWhenCutIntoBlocks) {
  Dice dice(2);
  for (int round = 0; round < 4; ++round)
    check({3, 20, 1, {7, 7}, {2, 2}}, kDirect, {21, 40}, dice);
  check({130, 70, 1, {3, 3}}, kDirect, {5, 4}, dice);
  check({1100, 18, 1, {1, 2}}, kDirect, {2, 7}, dice);
  check({52, 39, 13, {3, 3}}, kDirect, {12, 13}, dice);
  check({.input_channels = 12, .output_channels = 9, .groups = 3}, kDirect, {4, 4}, dice);
}

TEST(Conv, Bfloat16MatchesOnAnyFilter) {
  Dice dice(20);
  for (int round = 0; round < 30; ++round) {
    const int64_t groups = dice.flip() ? 1 : dice.between(2, 3);
    const ConvFilter filter = {
        groups * dice.between(1, 40), groups * dice.between(1, 24), groups,
        random_extent(1, 3, dice),    random_extent(1, 2, dice),    random_extent(1, 2, dice)};
    check(filter, kDirectBfloat16, random_extent(1, 9, dice), dice);
  }
  check({200, 18, 1, {3, 3}}, kDirectBfloat16, {4, 4}, dice);
  check({17, 20, 1, {2, 3, 2}}, kDirectBfloat16, {4, 4, 3}, dice);
  for (int round = 0; round < 4; ++round)
    check({65, 9, 1, {3, 3}, {}, {9, 9}}, kDirectBfloat16, {14, 14}, dice);
}

TEST(Conv, VolumesMatch) {
  Dice dice(10);
  for (const ConvAlgorithm algorithm :
       {kDirect, kDepthwise, kPixelFolded, kWinograd2, kWinograd4}) {
    for (int round = 0; round < 14; ++round) {
      ConvFilter filter = {
          dice.between(1, 20),       dice.between(1, 9),        1,
          random_volume(1, 3, dice), random_volume(1, 2, dice), random_volume(1, 2, dice)};
      if (is_winograd(algorithm)) {
        filter.kernel = {3, 3, filter.kernel.depth};
        filter.stride = {1, 1, filter.stride.depth};
        filter.dilation = {1, 1, filter.dilation.depth};
      }
      if (algorithm == kPixelFolded) filter.dilation.width = 1;
      check(filter, algorithm, random_volume(1, 7, dice), dice);
    }
  }
}

TEST(Conv, SkippingThePaddingMatches) {
  Dice dice(11);
  int skipping = 0;
  for (int round = 0; round < 16; ++round) {
    const int64_t groups = dice.between(1, 2), dilation = dice.between(6, 24);
    const bool is_volume = round % 4 == 0;
    const ConvFilter filter = {groups * dice.between(32, round == 1 ? 900 : 40),
                               groups * dice.between(1, round % 5 == 0 ? 140 : 9),
                               groups,
                               {3, dice.between(2, 3), is_volume ? 2 : 1},
                               random_extent(1, round % 3 == 0 ? 2 : 1, dice),
                               {dilation, dilation, 2}};
    const ConvParams conv = random_geometry(filter, kDirect, 2, {18, 21, is_volume ? 2 : 1}, dice);
    skipping += gains_from_regions(conv) ? 1 : 0;
    check(conv, dice);
  }
  EXPECT_GE(skipping, 8);
}

TEST(Conv, FirstLayerMatches) {
  Dice dice(8);
  for (int round = 0; round < 48; ++round) {
    const ConvFilter filter = {
        dice.between(1, 4),        dice.between(1, 70),       1,
        random_extent(1, 5, dice), random_extent(1, 2, dice), random_extent(1, 2, dice)};
    check(filter, kDirect, {dice.between(1, 4), dice.between(40, round % 4 == 0 ? 300 : 64)}, dice);
  }
}

TEST(Conv, PixelFoldedMatches) {
  Dice dice(3);
  for (int round = 0; round < 40; ++round) {
    const ConvFilter filter = {dice.between(1, 18),
                               dice.between(1, 9),
                               1,
                               {dice.between(1, 3), dice.between(1, 9)},
                               random_extent(1, 2, dice),
                               {dice.between(1, 2), 1}};
    check(filter, kPixelFolded, {dice.between(1, 4), dice.between(1, 40)}, dice);
  }
  check({1, 1, 1, {1, 256}, {1, 2}}, kPixelFolded, {3, 1000}, dice);
}

// Packages store weights for these factors, and do not record them.
TEST(Conv, FoldingFactorsNeverChange) {
  const auto factor = [](int64_t outputs, int64_t taps, int64_t stride) {
    return folding_factor({4, outputs, 1, {3, taps}, {1, stride}});
  };
  EXPECT_EQ(factor(1, 3, 1), 16);
  EXPECT_EQ(factor(1, 256, 2), 32);
  EXPECT_EQ(factor(2, 9, 1), 8);
  EXPECT_EQ(factor(3, 7, 2), 5);
  EXPECT_EQ(factor(5, 5, 1), 6);
  EXPECT_EQ(factor(12, 3, 1), 2);
}

ConvFilter depthwise_filter(int64_t channels, int64_t side, int64_t stride) {
  return {channels, channels, channels, {side, side}, {stride, stride}};
}

TEST(Conv, DepthwiseMatches) {
  Dice dice(4);
  for (int round = 0; round < 56; ++round) {
    ConvFilter filter = depthwise_filter(dice.between(1, 40), round % 7 + 1, round / 7 % 2 + 1);
    if (round >= 42) {
      filter.kernel.height = dice.between(1, 3);
      filter.stride = random_extent(1, 3, dice);
      filter.dilation = random_extent(1, 3, dice);
    }
    check(filter, kDepthwise, {dice.between(1, 7), dice.between(1, 35)}, dice);
  }
  check({35, 35, 35, {1, 5}}, kDepthwise, {1, 700}, dice);
  // Windows that slide along a line, where the epilogue happens to have no residual.
  for (int round = 0; round < 48; ++round) {
    const ConvFilter filter =
        depthwise_filter(dice.between(1, 40), round % 2 * 2 + 3, round / 2 % 2 + 1);
    check(filter, kDepthwise, {dice.between(1, 4), dice.between(1, round % 3 == 0 ? 300 : 6)},
          dice);
  }
}

TEST(Conv, NarrowGroupsAndLargeKernelsMatch) {
  Dice dice(12);
  for (int round = 0; round < 48; ++round) {
    const int64_t groups = dice.between(2, 9);
    const ConvFilter filter = {groups * dice.between(1, 8),
                               groups * dice.between(1, 8),
                               groups,
                               {dice.between(1, 3), dice.between(1, 13)},
                               random_extent(1, 3, dice),
                               random_extent(1, 4, dice)};
    check(filter, kDepthwise, {dice.between(1, 6), dice.between(1, 50)}, dice);
  }
  check(depthwise_filter(20, 31, 1), kDepthwise, {9, 28}, dice);
  check({18, 18, 18, {1, 3}, {}, {1, 200}}, kDepthwise, {1, 500}, dice);
  check({6, 12, 6, {3, 3}}, kDepthwise, {70, 90}, dice);
}

/// A filter that Winograd's line algorithm takes along its `axis`.
ConvFilter random_line_filter(int64_t Extent::* axis, Dice& dice) {
  const int64_t groups = dice.between(0, 3) == 0 ? 2 : 1;
  ConvFilter filter = {
      groups * dice.between(1, 20), groups * dice.between(1, 20), groups,
      random_extent(1, 2, dice),    random_extent(1, 2, dice),    random_extent(1, 2, dice)};
  const bool is_strided = dice.flip();
  filter.stride.*axis = is_strided ? dice.between(1, 3) : 1;
  filter.dilation.*axis = is_strided ? 1 : dice.between(1, 3);
  filter.kernel.*axis = filter.stride.*axis + dice.between(1, 12);
  return filter;
}

constexpr std::pair<ConvAlgorithm, int64_t Extent::*> kLineAlgorithms[] = {
    {kWinogradWidth, &Extent::width},
    {kWinogradHeight, &Extent::height},
    {kWinogradDepth, &Extent::depth}};

TEST(Conv, LineWinogradMatches) {
  Dice dice(13);
  for (const auto& [algorithm, axis] : kLineAlgorithms) {
    for (int round = 0; round < 30; ++round) {
      Extent size = random_extent(1, 4, dice);
      size.*axis = dice.between(1, 40);
      check(random_line_filter(axis, dice), algorithm, size, dice);
    }
  }
  check({17, 18, 1, {1, 11}, {}, {1, 5}}, kWinogradWidth, {1, 3000}, dice);
  check({16, 16, 1, {3, 3}, {2, 2}}, kWinogradHeight, {70, 61}, dice);
  check({150, 70, 1, {1, 7}}, kWinogradWidth, {3, 17}, dice);
}

TEST(Conv, WinogradMatches) {
  Dice dice(5);
  for (const ConvAlgorithm algorithm : {kWinograd2, kWinograd4}) {
    for (int round = 0; round < 16; ++round) {
      const ConvFilter filter = {dice.between(1, 35), dice.between(1, 35), 1, {3, 3}};
      check(filter, algorithm, random_extent(1, 10, dice), dice);
    }
    check({70, 81, 1, {3, 3}}, algorithm, {6, 7}, dice);
    check({39, 57, 3, {3, 3}}, algorithm, {9, 11}, dice);
    for (int round = 0; round < 3; ++round) check({5, 7, 1, {3, 3}}, algorithm, {41, 50}, dice);
  }
}

/// Results that one outlier does not change in exact arithmetic must be as precise as ever.
void check_around_an_outlier(ConvParams conv, float outlier, Dice& dice) {
  SCOPED_TRACE(fmt::format("{} with {}", describe(conv), outlier));
  const GuardedFloats input(random_input(conv, dice));
  const Layer layer(conv, dice);
  const std::vector<double> clean = layer.expected(input.data());
  input.data()[dice.between(0, std::ssize(input.span()) - 1)] = outlier;
  const std::vector<double> spoiled = layer.expected(input.data());
  expect_kernel(clean, kConvTolerance, 0, [&](float* output, Workspace& workspace) {
    convolve(layer.prepare(input.data(), output), workspace);
    for (size_t i = 0; i < clean.size(); ++i) {
      if (spoiled[i] != clean[i]) output[i] = static_cast<float>(clean[i]);
    }
  });
}

TEST(Conv, AnOutlierStaysInItsWindows) {
  Dice dice(9);
  for (const ConvAlgorithm algorithm : {kWinograd2, kWinograd4, kPixelFolded}) {
    for (const float outlier : {NAN, INFINITY, -9999.0f, 1e8f}) {
      for (int round = 0; round < 6; ++round) {
        const ConvFilter filter = {dice.between(1, 35), dice.between(1, 9), 1, {3, 3}};
        const Extent size = random_extent(4, round == 0 ? 40 : 12, dice);
        check_around_an_outlier(random_geometry(filter, algorithm, 2, size, dice), outlier, dice);
      }
    }
  }
}

TEST(Conv, AnOutlierStaysInItsWindowsAlongLinesAndInVolumes) {
  Dice dice(14);
  for (const float outlier : {NAN, INFINITY, -9999.0f, 1e8f}) {
    for (const auto& [algorithm, axis] : kLineAlgorithms) {
      for (int round = 0; round < 5; ++round) {
        Extent size = random_extent(2, 4, dice);
        size.*axis = dice.between(10, 40);
        check_around_an_outlier(
            random_geometry(random_line_filter(axis, dice), algorithm, 2, size, dice), outlier,
            dice);
      }
    }
    for (const ConvFilter& filter : {ConvFilter{9, 7, 1, {3, 3, 3}}, {18, 34, 2, {3, 3}}}) {
      check_around_an_outlier(random_geometry(filter, kWinograd4, 2, {9, 10, 3}, dice), outlier,
                              dice);
    }
  }
}

TEST(Conv, EmptyOutputsAreLeftAlone) {
  Dice dice(6);
  check(pointwise(3, 4, 0, {2, 2}), dice);
  check(pointwise(3, 4, 1, {0, 2}), dice);
}

TEST(Conv, ChoiceFollowsTheShape) {
  const auto square = [](int64_t channels) { return ConvFilter{channels, channels, 1, {3, 3}}; };
  EXPECT_EQ(choose_conv_algorithm(square(64), Extent{56, 56}), kWinograd4);
  EXPECT_EQ(choose_conv_algorithm(square(64), Extent{0, 0}), kWinograd4);
  EXPECT_EQ(choose_conv_algorithm(square(512), Extent{7, 7}), kWinograd2);
  EXPECT_EQ(choose_conv_algorithm(square(512), Extent{2, 2}), kDirect);
  EXPECT_EQ(choose_conv_algorithm(square(64), Extent{56, 56}, true), kDirect);
  EXPECT_EQ(choose_conv_algorithm({3, 64, 1, {3, 3}}, Extent{224, 224}), kDirect);
  EXPECT_EQ(choose_conv_algorithm({128, 128, 1, {1, 7}}, Extent{1, 0}), kWinogradWidth);
  EXPECT_EQ(choose_conv_algorithm({64, 64, 1, {3, 3, 3}}, Extent{32, 32, 16}), kWinograd4);
  EXPECT_EQ(choose_conv_algorithm({960, 256, 1, {3, 3}, {}, {36, 36}}, Extent{32, 32}), kDirect);
  EXPECT_EQ(choose_conv_algorithm({128, 128, 32, {3, 3}}, Extent{56, 56}), kDepthwise);
  EXPECT_EQ(choose_conv_algorithm(depthwise_filter(32, 3, 1), Extent{0, 0}), kDepthwise);
  EXPECT_EQ(choose_conv_algorithm({32, 3, 1, {9, 9}}, Extent{0, 0}), kPixelFolded);
}

/// A layer of a chain, with its expected output, from which the next one's is computed.
struct Stage {
  std::optional<Layer> layer;
  std::vector<float> output;
};

/// Pools an image with gaps between its pixels, by the kernel that has a test of its own.
std::vector<double> pooled(const PoolParams& params, std::span<const float> image, int64_t stride) {
  std::vector<float> dense;
  for (size_t i = 0; i < image.size(); ++i) {
    if (static_cast<int64_t>(i) % stride < params.channels) dense.push_back(image[i]);
  }
  std::vector<float> result(params.batch * params.height.output * params.width.output *
                            params.channels);
  ThreadPool threads(1);
  Workspace workspace(threads);
  pool(params, dense.data(), result.data(), workspace);
  return {result.begin(), result.end()};
}

void check_chain(std::vector<ConvParams> convs, const PoolParams* pool, Dice& dice) {
  const GuardedFloats input(random_input(convs[0], dice));
  Stage stages[ConvChainParams::kMaxConvs];
  std::vector<double> expected;
  for (size_t i = 0; i < convs.size(); ++i) {
    if (i > 0) convs[i].input_stride = stages[i - 1].layer->output_stride();
    const Layer& layer = stages[i].layer.emplace(convs[i], dice);
    expected = layer.expected(i == 0 ? input.data() : stages[i - 1].output.data());
    stages[i].output.assign(expected.begin(), expected.end());
  }
  const Stage& last = stages[convs.size() - 1];
  if (pool) expected = pooled(*pool, last.output, last.layer->output_stride());
  expect_kernel(expected, kConvTolerance, 0, [&](float* output, Workspace& workspace) {
    for (size_t i = 0; i < convs.size(); ++i) {
      const bool is_result = i + 1 == convs.size() && !pool;
      convs[i] = stages[i].layer->prepare(i == 0 ? input.data() : nullptr,
                                          is_result ? output : stages[i].output.data());
    }
    convs.back().output = output;
    convolve_chain({convs, pool}, workspace);
  });
}

PoolAxis random_pool_axis(int64_t input, Dice& dice) {
  const int64_t window = dice.between(2, 3), stride = dice.between(1, 3), pad = dice.between(0, 1);
  const int64_t output = std::max<int64_t>(input + 2 * pad - window, 0) / stride + 1;
  return {input, output, window, stride, 1, pad, pad};
}

TEST(ConvChain, MatchesItsStages) {
  // A letter for each stage: any window, pointwise, depthwise, and a maximum or an average.
  constexpr std::string_view kChains[] = {"dp", "wd", "pdp", "wdp", "wm", "da", "wpdm", "dppddp"};
  Dice dice(7);
  for (size_t round = 0; round < 3 * std::size(kChains); ++round) {
    const std::string_view letters = kChains[round % std::size(kChains)];
    SCOPED_TRACE(fmt::format("{} in round {}", letters, round));
    const int64_t batch = dice.between(1, 3);
    Extent size = round < std::size(kChains)
                      ? Extent{3, 5}
                      : Extent{dice.between(90, 190) / batch, dice.between(9, 60)};
    int64_t channels = letters[0] == 'd' ? dice.between(17, 20) : dice.between(2, 6);
    std::vector<ConvParams> convs;
    std::optional<PoolParams> pool;
    for (const char letter : letters) {
      if (letter == 'w') {
        const ConvFilter filter = {channels, dice.between(17, 20), 1, {2, 2}};
        convs.push_back(random_geometry(filter, kDirect, batch, size, dice));
      } else if (letter == 'p') {
        convs.push_back(pointwise(channels, dice.between(5, 20), batch, size));
      } else if (letter == 'd') {
        // Half are of the plainest kind, which may run two lines at a time.
        const int64_t most = dice.flip() ? 1 : 2;
        ConvFilter filter = depthwise_filter(channels, 3, dice.between(1, most));
        filter.dilation.height = dice.between(1, most);
        convs.push_back(random_geometry(filter, kDepthwise, batch, size, dice));
      } else {
        pool = {batch, channels, random_pool_axis(size.height, dice),
                random_pool_axis(size.width, dice),
                letter == 'm' ? PoolKind::kMax : PoolKind::kAverage};
      }
      size = convs.back().output_size;
      channels = convs.back().filter.output_channels;
    }
    check_chain(convs, pool ? &*pool : nullptr, dice);
  }
}

}  // namespace
}  // namespace kiln::cpu
