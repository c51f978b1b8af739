// What nodes cost once `select_kernels` has had them.

#include "compiler/lower/cost.h"

#include <algorithm>

#include "common/op_defs/linear.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/window.h"
#include "compiler/backends/cpu/cpu_backend.h"
#include "compiler/backends/cpu/filter_format.h"
#include "compiler/backends/cpu/passes.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/simd/instruction_set.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln {
namespace {

// Measured on Skylake-SP.
/// The share of the peak that large GEMMs reach.
constexpr double kGemmEfficiency = 0.75;
/// Depthwise convolutions load about as much as they multiply.
constexpr double kDepthwiseSlowdown = 3;
/// About the most scratch that a worker's block of a convolution takes.
constexpr int64_t kBlockBytes = 512 << 10;

constexpr int64_t kFloat = sizeof(float);

cpu::Extent extent_of(const Ints& sizes) {
  return sizes.size() == 1 ? cpu::Extent{1, sizes[0]} : cpu::Extent{sizes[0], sizes[1]};
}

NodeCost conv_cost(const Node& node, const Conv& op, const Roofline& roofline, bool favor_size) {
  const Value weights = node.input(1);
  const cpu::ConvFilter filter = cpu::conv_filter(cpu::filter_format(op, weights));
  const Dims& shape = node.output().shape();
  const auto spatial = std::span(shape).subspan(op.channels_last ? 1 : 2, op.window.rank());
  Ints sides;
  for (const Dim& side : spatial) sides.push_back(roofline.extent(side));
  const ConvAlgorithm algorithm = cpu::choose_conv_algorithm(
      filter, to_ints(spatial) ? std::optional(extent_of(sides)) : std::nullopt,
      favor_size || !weights.is_invariant());

  const int64_t packed = cpu::packed_filter_size(filter, algorithm);
  NodeCost cost{.packing = packed * kFloat - static_cast<int64_t>(roofline.bytes(weights))};
  double operations = roofline.operations(node);
  if (algorithm == ConvAlgorithm::kWinograd2 || algorithm == ConvAlgorithm::kWinograd4) {
    const double tiles = static_cast<double>(roofline.extent(shape[0])) *
                         cpu::winograd_tiles(algorithm, extent_of(sides));
    const double points = tiles * cpu::winograd_points(algorithm);
    const int64_t channels = filter.input_channels + filter.output_channels;
    operations = 2 * (tiles * packed + cpu::kWinogradTransformCost * points * channels);
    cost.scratch = std::min<double>(points * channels * kFloat, roofline.threads * kBlockBytes);
  } else if (algorithm == ConvAlgorithm::kDepthwise) {
    operations *= kDepthwiseSlowdown;
  }
  cost.seconds = roofline.seconds(node, operations, cost.packing);
  // Weights that change are packed on each run.
  if (!weights.is_invariant()) cost = {cost.seconds, 0, cost.scratch + packed * kFloat};
  return cost;
}

}  // namespace

DevicePerf CpuBackend::perf(int /*index*/, int threads) const {
  using enum cpu::Features;
  const cpu::Features features = cpu::supported_instruction_sets().back().features;
  // Of two multiply-add units.
  const double operations_per_cycle = has_all(features, kAvx512) ? 64
                                      : has_all(features, kAvx2) ? 32
                                      : has_all(features, kNeon) ? 16
                                      : has_all(features, kSse4) ? 8
                                                                 : 2;
  return host_perf(threads, kGemmEfficiency * operations_per_cycle);
}

NodeCost CpuBackend::cost(const Node& node, const Roofline& roofline) const {
  NodeCost cost = Backend::cost(node, roofline);
  const Value second = node.input(1);
  if (!second || second.dtype() != DType::kFloat32 || second.match<Dequantize>()) return cost;
  if (const auto* conv = node.op().as<Conv>(); conv && cpu::has_tuned_conv(node)) {
    return conv_cost(node, *conv, roofline, favor_size_);
  }
  if (node.op().as<MatMul>()) {
    const int64_t rows = roofline.extent(second.dim(-2));
    const int64_t columns = roofline.extent(second.dim(-1));
    const int64_t packed = cpu::packed_matrix_size(rows, columns) * kFloat;
    if (second.is_invariant()) {
      cost.packing = packed - rows * columns * kFloat;
    } else {
      cost.scratch = roofline.threads * std::min(packed, kBlockBytes);
    }
  } else if (node.op().as<Attention>()) {
    // Each worker holds the scores of one block of queries.
    constexpr int64_t kQueries = 64;
    cost.scratch = roofline.threads * kQueries * kFloat *
                   (roofline.extent(second.dim(2)) + roofline.extent(second.dim(3)));
  }
  return cost;
}

}  // namespace kiln
