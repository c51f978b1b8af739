#include "compiler/backends/gpu/gpu_backend.h"

#include "common/op_defs/elementwise.h"
#include "compiler/backends/gpu/ops.h"
#include "compiler/backends/gpu/select.h"
#include "compiler/backends/gpu/support.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/fuse.h"

namespace kiln {
namespace {

/// A program does not round to float16 between its steps, so a function with jumps stays out.
bool is_fusable(const Node& node) {
  if (gpu::unsupported_reason(node)) return false;
  const auto* unary = node.op().as<Unary>();
  const bool jumps = unary && has_jumps(unary->fn);
  return node.output().dtype() == DType::kFloat32 || !jumps;
}

constexpr FusedOps kFusedOps =
    FusedOps::of<GpuElementwise, GpuMatMul, GpuBlockMatMul, GpuConv>(is_fusable);

}  // namespace

bool GpuBackend::supports(const Node& node) const { return !gpu::unsupported_reason(node); }

std::string GpuBackend::why_unsupported(const Node& node) const {
  return gpu::unsupported_reason(node).value_or("");
}

DevicePerf GpuBackend::perf(int index, int /*threads*/) const {
  // For what the driver does not say: a mid-range card on PCI Express 4.
  constexpr double kPeakCompute = 10e12;
  constexpr double kBandwidth = 400e9;
  constexpr double kCacheSpeedup = 4;
  constexpr double kLinkBandwidth = 16e9;
  constexpr int64_t kCache = 4 << 20;

  const std::vector<gpu::Hardware> all = list_();
  const gpu::Hardware hardware =
      static_cast<size_t>(index) < all.size() ? all[index] : gpu::Hardware();
  const double bandwidth = hardware.bandwidth > 0 ? hardware.bandwidth : kBandwidth;
  return {.memory = static_cast<int64_t>(hardware.memory),
          .sram_capacity = hardware.cache > 0 ? static_cast<int64_t>(hardware.cache) : kCache,
          .peak_compute = hardware.peak_compute > 0 ? hardware.peak_compute : kPeakCompute,
          .dram_bandwidth = bandwidth,
          .sram_bandwidth = kCacheSpeedup * bandwidth,
          .link_bandwidth = kLinkBandwidth};
}

void GpuBackend::edit(GraphPipeline& pipeline) const {
  pipeline.insert(
      pipeline.end(),
      {
          {"select_kernels", gpu::select_kernels},
          {"fuse_epilogues", [](Graph& graph) { fuse_epilogues(graph, kFusedOps); }},
          {"fuse_elementwise", [](Graph& graph) { fuse_elementwise(graph, kFusedOps); }},
          {"remove_dead_code", remove_dead_code},
      });
}

}  // namespace kiln
