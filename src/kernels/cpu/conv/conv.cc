#include "kernels/cpu/conv/conv.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/integer.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/conv/first_layer.h"
#include "kernels/cpu/conv/pixel_folded.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/gemm/packing.h"

namespace kiln::cpu {
namespace {

// Costs are in the time of one multiply-add of a large GEMM. Measured on Skylake-SP.
/// Of bringing a weight from main memory, which overlaps with arithmetic. It is about 24 with a
/// core to itself, and 13 when another thread shares the core.
constexpr double kWeightCost = 17;
/// Winograd's larger weights and errors must buy at least this much speed.
constexpr double kWinogradMargin = 1.1;

/// The side of an image of unknown size. Networks halve it about as often as they double channels.
int64_t typical_side(const ConvFilter& filter) {
  constexpr int64_t kSideTimesChannels = 4096;
  return std::max<int64_t>(
      kSideTimesChannels / std::max(filter.input_channels, filter.output_channels), 8);
}

double gemm_cost(double rows, double weights) { return weights * std::max(rows, kWeightCost); }

double cost(ConvAlgorithm algorithm, const ConvFilter& filter, Extent output) {
  const double weights = packed_filter_size(filter, algorithm);
  if (algorithm == ConvAlgorithm::kDirect) return gemm_cost(output.area(), weights);
  const double tiles = winograd_tiles(algorithm, output);
  const double channels =
      round_up(filter.input_channels, kPanelWidth) + round_up(filter.output_channels, kPanelWidth);
  return kWinogradMargin * (gemm_cost(tiles, weights) +
                            kWinogradTransformCost * tiles * winograd_points(algorithm) * channels);
}

}  // namespace

bool supports(ConvAlgorithm algorithm, const ConvFilter& filter) {
  switch (algorithm) {
    case ConvAlgorithm::kDirect: return true;
    case ConvAlgorithm::kDepthwise:
      return filter.input_channels == filter.groups && filter.output_channels == filter.groups;
    case ConvAlgorithm::kWinograd2:
    case ConvAlgorithm::kWinograd4:
      return filter.groups == 1 && filter.kernel == Extent{3, 3} && filter.stride == Extent() &&
             filter.dilation == Extent();
    case ConvAlgorithm::kPixelFolded: return filter.groups == 1 && filter.dilation.width == 1;
  }
  return false;
}

ConvAlgorithm choose_conv_algorithm(const ConvFilter& filter, std::optional<Extent> output,
                                    bool favor_size) {
  using enum ConvAlgorithm;
  if (filter.groups > 1) return supports(kDepthwise, filter) ? kDepthwise : kDirect;

  const Extent size = output.value_or(Extent{typical_side(filter), typical_side(filter)});
  ConvAlgorithm best = kDirect;
  double least = cost(kDirect, filter, size);
  const auto consider = [&](ConvAlgorithm algorithm, double estimate) {
    if (estimate >= least) return;
    best = algorithm;
    least = estimate;
  };
  if (supports(kPixelFolded, filter) && filter.output_channels < kPanelWidth &&
      filter.kernel.width > filter.stride.width) {
    const int64_t factor = folding_factor(filter);
    consider(kPixelFolded,
             pixel_folded_cost(filter, factor) * factor *
                 std::max<double>(size.height * ceil_div(size.width, factor), kWeightCost));
  }
  if (supports(kWinograd2, filter) && !favor_size) {
    consider(kWinograd2, cost(kWinograd2, filter, size));
    consider(kWinograd4, cost(kWinograd4, filter, size));
  }
  return best;
}

FilterStrides oihw_strides(const ConvFilter& filter) {
  const int64_t taps = filter.kernel.area();
  return {filter.group_inputs() * taps, taps, filter.kernel.width, 1};
}

int64_t packed_filter_size(const ConvFilter& filter, ConvAlgorithm algorithm) {
  KILN_ASSERT(supports(algorithm, filter));
  switch (algorithm) {
    case ConvAlgorithm::kDirect: return packed_direct_size(filter);
    case ConvAlgorithm::kDepthwise: return packed_depthwise_size(filter);
    case ConvAlgorithm::kPixelFolded: return packed_pixel_folded_size(filter);
    default: return packed_winograd_size(filter, algorithm);
  }
}

void pack_filter(const ConvFilter& filter, ConvAlgorithm algorithm, const float* weights,
                 FilterStrides strides, float* packed) {
  KILN_ASSERT(supports(algorithm, filter));
  switch (algorithm) {
    case ConvAlgorithm::kDirect: return pack_direct(filter, weights, strides, packed);
    case ConvAlgorithm::kDepthwise: return pack_depthwise(filter, weights, strides, packed);
    case ConvAlgorithm::kPixelFolded: return pack_pixel_folded(filter, weights, strides, packed);
    default: return pack_winograd(filter, algorithm, weights, strides, packed);
  }
}

void convolve(const ConvParams& conv, Workspace& workspace) {
  KILN_ASSERT(supports(conv.algorithm, conv.filter));
  if (conv.batch == 0 || conv.output_size.area() == 0) return;
  if (is_first_layer(conv)) return convolve_first_layer(conv, workspace);
  if (conv.algorithm == ConvAlgorithm::kDirect) return convolve_direct(conv, workspace);
  if (conv.algorithm == ConvAlgorithm::kPixelFolded) return convolve_pixel_folded(conv, workspace);
  KILN_ASSERT(!conv.input_is_planar);
  if (conv.algorithm == ConvAlgorithm::kDepthwise) return convolve_depthwise(conv, workspace);
  convolve_winograd(conv, workspace);
}

}  // namespace kiln::cpu
