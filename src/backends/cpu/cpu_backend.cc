#include "backends/cpu/cpu_backend.h"

#include "backends/cpu/gradients.h"
#include "backends/cpu/passes.h"
#include "kernels/portable/kernels.h"
#include "opset/custom.h"
#include "opset/linear.h"
#include "opset/normalize.h"
#include "opset/window.h"
#include "passes/cleanup.h"
#include "passes/widen.h"

namespace kiln {

bool CpuBackend::supports(const Node& node) const {
  const Op& op = node.op();
  if (op.as<Attention>() || op.as<Softmax>() || op.as<LayerNorm>() || op.as<InstanceNorm>()) {
    return node.output().dtype() == DType::kFloat32;
  }
  if (cpu::has_tuned_gradient(node)) return true;
  return op.name().starts_with("cpu.") || is_custom(op.name()) ||
         find_kernel(portable::kernels(), op.name());
}

bool CpuBackend::wants_channels_last(const Node& node) const {
  return node.op().as<Conv>() ? cpu::has_tuned_conv(node)
                              : node.output().dtype() == DType::kFloat32;
}

void CpuBackend::edit(GraphPipeline& pipeline) const {
  pipeline.insert(find_pass(pipeline, "simplify"), {"widen_half_floats", widen_half_floats});
  pipeline.insert(
      pipeline.end(),
      {
          {"merge_projections", cpu::merge_projections},
          {"select_kernels", [this](Graph& graph) { cpu::select_kernels(graph, favor_size_); }},
          {"fuse_gates", cpu::fuse_gates},
          {"fuse_epilogues", cpu::fuse_epilogues},
          {"fuse_elementwise", cpu::fuse_elementwise},
          {"fuse_conv_chains", cpu::fuse_conv_chains},
          {"remove_dead_code", remove_dead_code},
      });
}

}  // namespace kiln
