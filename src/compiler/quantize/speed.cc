#include "compiler/quantize/speed.h"

#include <algorithm>

#include "common/base/integer.h"
#include "common/op_defs/window.h"
#include "compiler/quantize/plan.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/simd/instruction_set.h"

namespace kiln {
namespace {

// Costs are in the time of one multiply-add of a large float GEMM. Measured on Skylake-SP.
constexpr double kIntegerGemm = 0.58;
/// Of turning an integer sum into a result.
constexpr double kEpilogue = 10;
constexpr double kQuantizeElement = 13;
/// Of passing an element from one layer to the next as a float, and not as a byte.
constexpr double kWideElement = 16;
constexpr double kDynamicElement = 20;
constexpr double kDynamicRow = 600;
/// Of each tap of a depthwise convolution, in either type.
constexpr double kDepthwiseTap = 2.3;
/// Of each pixel of a depthwise convolution of bytes.
constexpr double kDepthwisePixel = 400;
/// A float convolution with few outputs puts several pixels in a vector, and wastes this much.
constexpr double kWidening = 1.8;
/// About two microseconds. Below this the smaller weights win.
constexpr double kNegligible = 100'000;
/// For an axis of unknown size, other than the batch.
constexpr int64_t kTypicalSize = 64;

/// The pixels or rows of the result, for a batch of one.
double count_rows(const Node& layer) {
  const Dims& shape = layer.output().shape();
  double rows = 1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == channel_axis(layer)) continue;
    rows *= static_cast<double>(shape[axis].constant().value_or(axis == 0 ? 1 : kTypicalSize));
  }
  return rows;
}

}  // namespace

LayerTimes estimate_times(const Node& layer, Surroundings around) {
  const auto* conv = layer.op().as<Conv>();
  const Value weights = layer.input(1);
  const int64_t groups = conv ? conv->groups : 1;
  const int64_t outputs = weights.dim(conv ? 0 : 1).offset();
  const int64_t depth = weights.type().size().offset() / outputs;
  const double inputs =
      conv ? weights.dim(1).offset() * groups * product(conv->window.strides) : depth;

  // Each is for one row.
  double in_float = 0;
  double in_integers = 0;
  if (is_depthwise(layer)) {
    in_float = kDepthwiseTap * depth * round_up(outputs, cpu::kPanelWidth);
    in_integers = in_float + kEpilogue * outputs + kDepthwisePixel;
  } else {
    const double lanes = groups * round_up(outputs / groups, cpu::kPanelWidth);
    in_float = depth * (conv && groups == 1 ? std::min(lanes, kWidening * outputs) : lanes);
    in_integers = (kIntegerGemm * round_up(depth, cpu::kDepthGrain) + kEpilogue) * lanes;
  }
  double conversions = around.is_dynamic   ? kDynamicElement * inputs + kDynamicRow
                       : around.gets_bytes ? -kWideElement * inputs
                                           : kQuantizeElement * inputs;
  if (around.gives_bytes) conversions -= kQuantizeElement * outputs;
  const double rows = count_rows(layer);
  return {in_float * rows, in_integers * rows, conversions * rows};
}

double integer_speedup() {
  using enum cpu::Features;
  // Measured on Emerald Rapids and on Zen 5.
  if (cpu::has_features(kAmxInt8)) return 4;
  return cpu::has_features(kAvx512Vnni) || cpu::has_features(kAvxVnni) ||
                 cpu::has_features(kNeonDot)
             ? 2
             : 1;
}

bool is_faster_in_float(const Node& layer, Surroundings around) {
  const LayerTimes times = estimate_times(layer, around);
  return times.in_integers + times.conversions - times.in_float > kNegligible;
}

}  // namespace kiln
