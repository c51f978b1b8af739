#include "compiler/lower/cost.h"

#include <unistd.h>

#include <algorithm>

#include "common/op_defs/distance.h"
#include "common/op_defs/embedding.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/recurrent.h"
#include "common/op_defs/shape.h"
#include "common/op_defs/window.h"
#include "compiler/ops/custom.h"

namespace kiln {
namespace {

// Of one core, measured on Skylake-SP. They are not measured afresh, so that plans repeat.
constexpr double kCyclesPerSecond = 2e9;
constexpr double kCoreDramBandwidth = 10e9;
constexpr double kCoreSramBandwidth = 32e9;
constexpr int64_t kCoreSram = 1 << 20;
/// More cores than this find the memory's channels full.
constexpr int kCoresThatFillDram = 10;

}  // namespace

DevicePerf host_perf(int threads, double operations_per_cycle) {
  const int64_t cache = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return {.memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
          .sram_capacity = threads * (cache > 0 ? cache : kCoreSram),
          .peak_compute = threads * operations_per_cycle * kCyclesPerSecond,
          .dram_bandwidth = std::min(threads, kCoresThatFillDram) * kCoreDramBandwidth,
          .sram_bandwidth = threads * kCoreSramBandwidth,
          .link_bandwidth = kCoreDramBandwidth};
}

double Roofline::elements(Value value) const {
  double count = 1;
  for (const Dim& size : value.shape()) count *= size == Type::kVaries ? 1 : extent(size);
  return count;
}

double Roofline::bytes(Value value) const { return elements(value) * element_size(value.dtype()); }

double Roofline::operations(const Node& node) const {
  if (node.output_count() == 0) return 0;
  const Op& op = node.op();
  const double results = elements(node.output());
  const auto axis = [&](int input, int index) {
    return std::max<double>(extent(node.input(input).dim(index)), 1);
  };
  if (op.as<MatMul>()) return 2 * results * axis(0, -1);
  if (op.as<Conv>()) return 2 * results * elements(node.input(1)) / axis(1, 0);
  if (op.as<Attention>()) return 2 * (results + elements(node.input(0))) * axis(1, 2);
  if (op.as<Lstm>() || op.as<Gru>()) return 2 * axis(0, 0) * axis(0, 1) * elements(node.input(1));
  if (const auto* bag = op.as<EmbeddingBag>()) return 2 * elements(node.input(1)) * bag->width;
  if (const auto* pool = op.as<Pool>()) return results * product(pool->window.size);
  if (op.as<Distance>()) return 3 * results * axis(0, 1);
  if (op.as<DistanceGrad>()) return 6 * results * axis(2, 0);
  const auto size_of = [&](const Dim& size) { return static_cast<int64_t>(extent(size)); };
  return custom_operations(node, size_of).value_or(results);
}

double Roofline::seconds(const Node& node, double operations, int64_t packing) const {
  if (node.op().as<Reshape>()) return 0;
  double dram = 0;
  double sram = 0;
  const auto move = [&](Value value, double amount) {
    const bool is_near = in_sram.contains(value.name()) ||
                         (!value.is_invariant() && bytes(value) <= perf.sram_capacity);
    (is_near ? sram : dram) += amount;
  };
  const Value table = looked_up_table(node);
  for (int index = 0; index < std::ssize(node.inputs()); ++index) {
    const Value input = node.input(index);
    if (!input) continue;
    if (input == table) {
      move(table, elements(node.input(1)) * bytes(table) / extent(table.dim(0)));
    } else {
      move(input, bytes(input) + (index == 1 ? packing : 0));
    }
  }
  for (const Value output : node.outputs()) move(output, bytes(output));
  return std::max(
      {operations / perf.peak_compute, dram / perf.dram_bandwidth, sram / perf.sram_bandwidth});
}

Value looked_up_table(const Node& node) {
  const auto* gather = node.op().as<Gather>();
  if (!(gather && gather->axis == 0) && !node.op().as<EmbeddingBag>()) return {};
  const Value table = node.input(0);
  return table.is_invariant() && table.rank() == 2 && table.dim(0) != 0 ? table : Value();
}

}  // namespace kiln
