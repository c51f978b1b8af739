#include "kernels/cpu/conv/choice.h"

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/conv/box_grid.h"
#include "kernels/cpu/conv/pixel_folded.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/winograd_line.h"
#include "kernels/cpu/conv/winograd_line_scheme.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

// Costs are in the time of one multiply-add of a large GEMM. Measured on Skylake-SP, and those of
// line tiles on Zen 2.
/// Of bringing a weight from main memory, which overlaps with arithmetic. It is about 24 with a
/// core to itself, and 13 when another thread shares the core.
constexpr double kWeightCost = 17;
/// The same on Zen 5, which multiplies faster and has bfloat16.
constexpr double kWeightCostWithBfloat16 = 28;
/// Of transforming one channel of a tile at one sample point, either way.
constexpr double kTransformCost = 14;
/// Of listing a line tile and checking it for outliers.
constexpr double kLineTileCost = 1200;
/// Winograd's larger weights and errors must buy at least this much speed.
constexpr double kWinogradMargin = 1.1;
/// A lane of a depthwise convolution loads about as much as it multiplies.
constexpr double kDepthwiseSlowdown = 3;
/// Wider groups fill enough of a GEMM's vectors.
constexpr int64_t kNarrowGroup = 8;

/// Guesses the unknown sides. Networks halve an image about as often as they double its channels.
Extent with_typical_sides(Extent size, const ConvFilter& filter) {
  constexpr int64_t kSideTimesChannels = 4096;
  constexpr int64_t kLeastSignal = 256;
  const int64_t side = std::max<int64_t>(
      kSideTimesChannels / std::max(filter.input_channels, filter.output_channels), 8);
  // A signal, or a line of text, is long.
  if (size.width == 0 && size.lines() > 0) {
    size.width = std::max(std::max(side * side, kLeastSignal) / size.lines(), side);
  }
  for (int64_t* length : {&size.depth, &size.height, &size.width}) {
    if (*length == 0) *length = side;
  }
  return size;
}

/// The rows of the algorithm's GEMMs, and its other work.
struct ConvWork {
  double rows;
  double transforms = 0;
};

ConvWork work_of(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output) {
  const double inputs = round_up(filter.input_channels, kPanelWidth);
  const double outputs = round_up(filter.output_channels, kPanelWidth);
  if (is_line_winograd(algorithm)) {
    const double tiles = line_winograd_tiles(filter, algorithm, output);
    const LineScheme scheme(filter, algorithm);
    // Each box transforms its own copy of the lines that it shares with its neighbors.
    constexpr double kBoxSide = 12;
    double reads = filter.stride.volume();
    for (int axis = 1; axis < ImageBox::kAxes; ++axis) {
      const double reach =
          (with_batch(1, filter.kernel)[axis] - 1) * with_batch(1, filter.dilation)[axis];
      if (axis != scheme.axis) reads *= 1 + reach / kBoxSide;
    }
    return {tiles, tiles * (kTransformCost * scheme.points() * (inputs * reads + outputs) +
                            kLineTileCost * reads)};
  }
  if (is_winograd(algorithm)) {
    const double tiles = winograd_tiles(algorithm, output);
    return {tiles, tiles * kTransformCost * winograd_points(algorithm) *
                       (inputs * filter.kernel.depth + outputs)};
  }
  const double slowdown = algorithm == ConvAlgorithm::kDepthwise ? kDepthwiseSlowdown : 1;
  const int64_t factor = algorithm == ConvAlgorithm::kPixelFolded ? folding_factor(filter) : 1;
  return {slowdown * output.lines() * ceil_div(output.width, factor)};
}

/// The share of a direct convolution's taps that do not lie in the padding, if that is as usual.
double share_inside(const ConvFilter& filter, Extent output) {
  double share = 1;
  for (int64_t Extent::* axis : {&Extent::depth, &Extent::height, &Extent::width}) {
    const double taps = filter.kernel.*axis;
    const double lost = (taps * taps - 1) / (4 * taps) * filter.dilation.*axis / output.*axis;
    if (filter.dilation.*axis > 1) share *= std::max(1 - lost, 1 / taps);
  }
  return share;
}

double estimated_time(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output,
                      double weight_cost = kWeightCost) {
  const ConvWork work = work_of(filter, algorithm, output);
  const double rows = std::max(work.rows, weight_cost);
  if (algorithm == ConvAlgorithm::kPixelFolded) {
    const int64_t factor = folding_factor(filter);
    return rows * pixel_folded_cost(filter, factor) * factor;
  }
  const double time = rows * packed_filter_size(filter, algorithm) + work.transforms;
  return time * (is_winograd(algorithm) ? kWinogradMargin : share_inside(filter, output));
}

}  // namespace

bool is_winograd(ConvAlgorithm algorithm) {
  return algorithm == ConvAlgorithm::kWinograd2 || algorithm == ConvAlgorithm::kWinograd4 ||
         is_line_winograd(algorithm);
}

double bfloat16_break_even(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output) {
  const Extent size = with_typical_sides(output, filter);
  return estimated_time(filter, ConvAlgorithm::kDirect, size, kWeightCostWithBfloat16) /
         estimated_time(filter, algorithm, size, kWeightCostWithBfloat16);
}

double conv_work(const ConvFilter& filter, ConvAlgorithm algorithm, Extent output) {
  const ConvWork work = work_of(filter, algorithm, output);
  return work.rows * packed_filter_size(filter, algorithm) + work.transforms;
}

ConvAlgorithm choose_conv_algorithm(const ConvFilter& filter, Extent output, bool keeps_weights) {
  using enum ConvAlgorithm;
  const int64_t inputs = filter.group_inputs(), outputs = filter.group_outputs();
  if (filter.groups > 1 && (inputs == 1 || (inputs <= kNarrowGroup && outputs <= kNarrowGroup))) {
    return kDepthwise;
  }
  const Extent size = with_typical_sides(output, filter);
  ConvAlgorithm best = kDirect;
  double least = estimated_time(filter, kDirect, size);
  const auto consider = [&](ConvAlgorithm algorithm) {
    if (!supports(algorithm, filter)) return;
    const double time = estimated_time(filter, algorithm, size);
    if (time >= least) return;
    best = algorithm;
    least = time;
  };
  if (outputs < kPanelWidth && filter.kernel.width > filter.stride.width) consider(kPixelFolded);
  if (keeps_weights) return best;
  consider(kWinograd2);
  consider(kWinograd4);
  // A GEMM over short segments is slow, and these have one for each tap.
  if (inputs >= kPanelWidth && outputs >= kPanelWidth) {
    for (const ConvAlgorithm line : {kWinogradWidth, kWinogradHeight, kWinogradDepth})
      consider(line);
  }
  return best;
}

}  // namespace kiln::cpu
