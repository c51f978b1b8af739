// What nodes cost once `select_kernels` has had them.

#include "compiler/lower/cost.h"

#include <algorithm>

#include "common/op_defs/linear.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/window.h"
#include "compiler/backends/cpu/cpu_backend.h"
#include "compiler/backends/cpu/filter_format.h"
#include "compiler/backends/cpu/passes.h"
#include "kernels/cpu/conv/choice.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/simd/instruction_set.h"
#include "kernels/cpu/weight_packers.h"

namespace kiln {
namespace {

// Measured on Skylake-SP.
/// The share of the peak that large GEMMs reach.
constexpr double kGemmEfficiency = 0.75;
/// About the most scratch that a worker's block of a convolution takes.
constexpr int64_t kBlockBytes = 512 << 10;

constexpr int64_t kFloat = sizeof(float);

NodeCost conv_cost(const Node& node, const Conv& op, const Roofline& roofline,
                   LargerWeights larger) {
  const Value weights = node.input(1);
  const cpu::ConvFilter filter = cpu::conv_filter(cpu::filter_format(op, weights));
  const Dims& shape = node.output().shape();
  const auto spatial = std::span(shape).subspan(op.channels_last ? 1 : 2, op.window.rank());
  Ints sides;
  for (const Dim& side : spatial) sides.push_back(roofline.extent(side));
  const ConvAlgorithm algorithm =
      cpu::choose_conv_algorithm(filter, cpu::known_extent({spatial.begin(), spatial.end()}),
                                 larger == LargerWeights::kNever || !weights.is_invariant());

  const int64_t packed = cpu::packed_filter_size(filter, algorithm);
  NodeCost cost{.packing = packed * kFloat - static_cast<int64_t>(roofline.bytes(weights))};
  double operations = roofline.operations(node);
  if (cpu::is_winograd(algorithm) || algorithm == ConvAlgorithm::kDepthwise) {
    const cpu::Extent size = cpu::extent_of(cpu::as_pair(sides, 1));
    operations = 2 * cpu::conv_work(filter, algorithm, size) * roofline.extent(shape[0]);
  }
  if (cpu::is_winograd(algorithm)) {
    // Transformed tiles are a little over twice as large as their pixels.
    const double tiles = 2.25 * (roofline.bytes(node.input(0)) + roofline.bytes(node.output()));
    cost.scratch = std::min<double>(tiles, roofline.threads * kBlockBytes);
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
    return conv_cost(node, *conv, roofline, larger_);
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
