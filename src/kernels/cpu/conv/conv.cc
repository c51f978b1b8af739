#include "kernels/cpu/conv/conv.h"

#include "common/base/error.h"
#include "kernels/cpu/conv/choice.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/conv/first_layer.h"
#include "kernels/cpu/conv/lanewise.h"
#include "kernels/cpu/conv/padded_regions.h"
#include "kernels/cpu/conv/pixel_folded.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/winograd_line.h"

namespace kiln::cpu {
namespace {

/// A volume whose planes do not meet is a batch of images.
ConvParams with_planes_as_images(ConvParams conv) {
  if (conv.filter.kernel.depth == 1 && conv.filter.stride.depth == 1 && conv.padding.depth == 0 &&
      conv.input_size.depth == conv.output_size.depth) {
    conv.batch *= conv.output_size.depth;
    conv.input_size.depth = conv.output_size.depth = 1;
  }
  return conv;
}

}  // namespace

bool supports(ConvAlgorithm algorithm, const ConvFilter& filter) {
  switch (algorithm) {
    case ConvAlgorithm::kDirect:
    case ConvAlgorithm::kDirectBfloat16:
    case ConvAlgorithm::kDepthwise: return true;
    case ConvAlgorithm::kWinograd2:
    case ConvAlgorithm::kWinograd4:
      return filter.kernel.height == 3 && filter.kernel.width == 3 && filter.stride.area() == 1 &&
             filter.dilation.area() == 1 && (filter.groups == 1 || filter.kernel.depth == 1);
    case ConvAlgorithm::kPixelFolded: return filter.groups == 1 && filter.dilation.width == 1;
    case ConvAlgorithm::kWinogradWidth:
    case ConvAlgorithm::kWinogradHeight:
    case ConvAlgorithm::kWinogradDepth: return supports_line_winograd(filter, algorithm);
  }
  return false;
}

FilterStrides oihw_strides(const ConvFilter& filter) {
  const int64_t taps = filter.kernel.volume();
  return {filter.group_inputs() * taps, taps, filter.kernel.width, 1};
}

int64_t packed_filter_size(const ConvFilter& filter, ConvAlgorithm algorithm) {
  KILN_ASSERT(supports(algorithm, filter));
  switch (algorithm) {
    case ConvAlgorithm::kDirect: return packed_direct_size(filter);
    case ConvAlgorithm::kDirectBfloat16: return packed_direct_size(in_pairs(filter));
    case ConvAlgorithm::kDepthwise: return packed_depthwise_size(filter);
    case ConvAlgorithm::kPixelFolded: return packed_pixel_folded_size(filter);
    case ConvAlgorithm::kWinograd2:
    case ConvAlgorithm::kWinograd4: return packed_winograd_size(filter, algorithm);
    default: return packed_line_winograd_size(filter, algorithm);
  }
}

void pack_filter(const ConvFilter& filter, ConvAlgorithm algorithm, const float* weights,
                 FilterStrides strides, float* packed) {
  KILN_ASSERT(supports(algorithm, filter));
  switch (algorithm) {
    case ConvAlgorithm::kDirect: return pack_direct(filter, weights, strides, packed);
    case ConvAlgorithm::kDirectBfloat16: return pack_direct(filter, weights, strides, packed, true);
    case ConvAlgorithm::kDepthwise: return pack_depthwise(filter, weights, strides, packed);
    case ConvAlgorithm::kPixelFolded: return pack_pixel_folded(filter, weights, strides, packed);
    case ConvAlgorithm::kWinograd2:
    case ConvAlgorithm::kWinograd4:
      return pack_winograd(filter, algorithm, weights, strides, packed);
    default: return pack_line_winograd(filter, algorithm, weights, strides, packed);
  }
}

void convolve(const ConvParams& params, Workspace& workspace) {
  if (!is_winograd(params.algorithm)) return convolve_without_winograd(params, workspace);
  const ConvParams conv = with_planes_as_images(params);
  KILN_ASSERT(supports(conv.algorithm, conv.filter) && !conv.input_is_planar);
  if (conv.batch == 0 || conv.output_size.volume() == 0) return;
  (is_line_winograd(conv.algorithm) ? convolve_line_winograd : convolve_winograd)(conv, workspace);
}

void convolve_without_winograd(const ConvParams& params, Workspace& workspace) {
  const ConvParams conv = with_planes_as_images(params);
  KILN_ASSERT(supports(conv.algorithm, conv.filter));
  if (conv.batch == 0 || conv.output_size.volume() == 0) return;
  if (is_first_layer(conv)) return convolve_first_layer(conv, workspace);
  if (conv.algorithm == ConvAlgorithm::kDirect || conv.in_bfloat16()) {
    if (is_matmul(conv)) return matmul(as_matmul(conv), workspace);
    const ConvParams direct = conv.in_bfloat16() ? with_paired_input(conv, workspace) : conv;
    return (gains_from_regions(direct) ? convolve_by_regions : convolve_direct)(direct, workspace);
  }
  if (conv.algorithm == ConvAlgorithm::kPixelFolded) return convolve_pixel_folded(conv, workspace);
  KILN_ASSERT(conv.algorithm == ConvAlgorithm::kDepthwise && !conv.input_is_planar);
  const bool is_common = conv.is_flat() && is_common_depthwise(conv.filter);
  (is_common ? convolve_depthwise : convolve_lanewise)(conv, workspace);
}

}  // namespace kiln::cpu
