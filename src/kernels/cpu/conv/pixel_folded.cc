#include "kernels/cpu/conv/pixel_folded.h"

#include <algorithm>
#include <atomic>

#include "common/base/integer.h"
#include "kernels/cpu/conv/direct.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/nn/reduce.h"

namespace kiln::cpu {
namespace {

constexpr int64_t kMaxWideChannels = 4 * kPanelWidth;

ConvFilter widen(const ConvFilter& filter, int64_t factor) {
  ConvFilter wide = filter;
  wide.output_channels *= factor;
  wide.kernel.width += checked_mul(factor - 1, filter.stride.width);
  wide.stride.width *= factor;
  return wide;
}

/// Lines of pixels, with a stride for each.
template <class T>
struct Lines {
  T* data;
  int64_t line_stride;
  int64_t pixel_stride;
};

void copy_output(const ConvParams& conv, Lines<const float> from, Lines<float> to) {
  const int64_t channels = conv.filter.output_channels;
  const int64_t width = conv.output_size.width;
  for (int64_t line = 0; line < conv.batch * conv.output_size.lines(); ++line) {
    const float* source = from.data + line * from.line_stride;
    float* target = to.data + line * to.line_stride;
    if (from.pixel_stride == to.pixel_stride) {
      std::copy_n(source, width * channels, target);
      continue;
    }
    for (int64_t c = 0; c < channels; ++c) {
      for (int64_t x = 0; x < width; ++x) {
        target[x * to.pixel_stride + c] = source[x * from.pixel_stride + c];
      }
    }
  }
}

bool is_input_finite(const ConvParams& conv, Workspace& workspace) {
  constexpr int64_t kGrain = 32 * 1024;
  const int64_t channels = conv.filter.input_channels;
  const int64_t pixels = conv.batch * conv.input_size.volume();
  const bool is_dense = conv.input_is_planar || conv.input_stride == channels;
  std::atomic<bool> is_finite = true;
  workspace.parallel_ranges(
      pixels, ceil_div(kGrain, channels), [&](int64_t begin, int64_t end, int) {
        if (is_dense && all_finite(conv.input + begin * channels, (end - begin) * channels)) return;
        for (int64_t pixel = begin; pixel < end; ++pixel) {
          if (is_dense || !all_finite(conv.input + pixel * conv.input_stride, channels))
            is_finite = false;
        }
      });
  return is_finite;
}

/// The first of the merged pixels has the filter itself at the start of its wide window.
void convolve_unfolded(ConvParams conv, const ConvFilter& wide, Workspace& workspace) {
  const int64_t inputs = conv.filter.input_channels;
  float* weights = workspace.scratch<float>(packed_direct_size(conv.filter));
  const int64_t row = conv.filter.kernel.width * inputs * kPanelWidth;
  const int64_t rows = ceil_div(conv.filter.output_channels, kPanelWidth) * wide.kernel.lines();
  for (int64_t i = 0; i < rows; ++i) {
    std::copy_n(conv.packed_filter + i * wide.kernel.width * inputs * kPanelWidth, row,
                weights + i * row);
  }
  conv.algorithm = ConvAlgorithm::kDirect;
  conv.packed_filter = weights;
  convolve_direct(conv, workspace);
}

}  // namespace

double pixel_folded_cost(const ConvFilter& filter, int64_t factor) {
  const ConvFilter wide = widen(filter, factor);
  // A tile of one panel has too few sums to keep the adders busy.
  const int64_t lanes = std::max(round_up(wide.output_channels, kPanelWidth), 3 * kPanelWidth / 2);
  return static_cast<double>(lanes) * wide.kernel.volume() * wide.input_channels / factor;
}

int64_t folding_factor(const ConvFilter& filter) {
  int64_t best = 1;
  for (int64_t factor = 2; factor * filter.output_channels <= kMaxWideChannels; ++factor) {
    if (pixel_folded_cost(filter, factor) < pixel_folded_cost(filter, best)) best = factor;
  }
  return best;
}

int64_t packed_pixel_folded_size(const ConvFilter& filter) {
  return packed_direct_size(widen(filter, folding_factor(filter)));
}

void pack_pixel_folded(const ConvFilter& filter, const float* weights, FilterStrides strides,
                       float* packed) {
  const ConvFilter wide = widen(filter, folding_factor(filter));
  const int64_t inputs = filter.input_channels;
  const int64_t depth = wide.kernel.volume() * inputs;
  std::fill_n(packed, packed_direct_size(wide), 0.0f);
  for (int64_t column = 0; column < wide.output_channels; ++column) {
    const int64_t shift = column / filter.output_channels * filter.stride.width;
    const float* from = weights + column % filter.output_channels * strides.output;
    float* to = packed + column / kPanelWidth * kPanelWidth * depth + column % kPanelWidth;
    for (int64_t y = 0; y < filter.kernel.lines(); ++y) {
      for (int64_t x = 0; x < filter.kernel.width; ++x) {
        for (int64_t c = 0; c < inputs; ++c) {
          to[((y * wide.kernel.width + x + shift) * inputs + c) * kPanelWidth] =
              from[y * strides.y + x * strides.x + c * strides.input];
        }
      }
    }
  }
}

void convolve_pixel_folded(const ConvParams& conv, Workspace& workspace) {
  const int64_t factor = folding_factor(conv.filter);
  const int64_t channels = conv.filter.output_channels;
  const int64_t width = conv.output_size.width;
  const Epilogue& epilogue = conv.epilogue;
  if (factor == 1) return convolve_direct(conv, workspace);

  ConvParams wide = conv;
  wide.filter = widen(conv.filter, factor);
  // The zeros of the wide filter would turn an infinity or a NaN into NaN outside its windows.
  if (!is_input_finite(conv, workspace)) return convolve_unfolded(conv, wide.filter, workspace);
  wide.output_size.width = ceil_div(width, factor);
  wide.output_stride = wide.epilogue.residual_stride = wide.filter.output_channels;
  float bias[kMaxWideChannels];
  if (epilogue.bias) {
    for (int64_t i = 0; i < factor; ++i) std::copy_n(epilogue.bias, channels, bias + i * channels);
    wide.epilogue.bias = bias;
  }
  if (width % factor == 0 && conv.output_stride == channels &&
      (!epilogue.residual || epilogue.residual_stride == channels)) {
    return convolve_direct(wide, workspace);
  }

  // The wide pixels do not line up with the real ones, so they go through scratch memory.
  const int64_t line_size = wide.output_size.width * wide.output_stride;
  const int64_t size = conv.batch * conv.output_size.lines() * line_size;
  wide.output = workspace.scratch<float>(size);
  if (epilogue.residual) {
    std::fill_n(wide.output, size, 0.0f);
    copy_output(conv,
                {epilogue.residual, width * epilogue.residual_stride, epilogue.residual_stride},
                {wide.output, line_size, channels});
    wide.epilogue.residual = wide.output;
  }
  convolve_direct(wide, workspace);
  copy_output(conv, {wide.output, line_size, channels},
              {conv.output, width * conv.output_stride, conv.output_stride});
}

}  // namespace kiln::cpu
