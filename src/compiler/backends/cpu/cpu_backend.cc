#include "compiler/backends/cpu/cpu_backend.h"

#include "common/op_defs/cache.h"
#include "common/op_defs/custom.h"
#include "common/op_defs/integer_linear.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/normalize.h"
#include "common/op_defs/quantize.h"
#include "common/op_defs/window.h"
#include "compiler/backends/cpu/bfloat16.h"
#include "compiler/backends/cpu/blocks.h"
#include "compiler/backends/cpu/gradients.h"
#include "compiler/backends/cpu/integer_passes.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/backends/cpu/weight_only.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/recognize.h"
#include "compiler/passes/recognize_bags.h"
#include "compiler/passes/widen.h"
#include "kernels/portable/kernels.h"

namespace kiln {

bool CpuBackend::supports(const Node& node) const {
  const Op& op = node.op();
  if (op.is_any<Attention, RaggedAttention, Softmax, LayerNorm, InstanceNorm>()) {
    return node.output().dtype() == DType::kFloat32;
  }
  if (op.as<MatMulInteger>() || op.as<ConvInteger>()) return cpu::has_tuned_integer_sums(node);
  if (const auto* rounding = op.as<FakeQuantizeRows>()) return rounding->to == DType::kUint8;
  if (cpu::has_tuned_gradient(node) || cpu::has_block_kernel(node)) return true;
  return op.name().starts_with("cpu.") || op.as<CachedAttention>() || is_custom(op.name()) ||
         find_kernel(portable::kernels(), op.name());
}

bool CpuBackend::wants_channels_last(const Node& node) const {
  if (node.op().as<Conv>()) return cpu::has_tuned_conv(node);
  const DType dtype = node.output().dtype();
  // Either layout has a tuned kernel, so a pool keeps the one that it finds.
  if (node.op().as<Pool>() && dtype == DType::kFloat32)
    return node.input(0).match<Transpose>().has_value();
  return node.op().as<ConvInteger>() || dtype == DType::kFloat32 || dtype == DType::kUint8 ||
         dtype == DType::kInt8;
}

void CpuBackend::edit(GraphPipeline& pipeline) const {
  const auto select_kernels = [this](Graph& graph) {
    // In the package, Winograd's weights would undo what quantizing saved.
    const bool defers = larger_ == LargerWeights::kInPackage && cpu::has_integer_layers(graph);
    cpu::select_kernels(graph, defers ? LargerWeights::kAtLoad : larger_);
  };
  pipeline.insert(find_pass(pipeline, "simplify"), {"widen_half_floats", widen_half_floats});
  pipeline.insert(find_pass(pipeline, "decompose"),
                  {{"recognize_bag_loops", recognize_bag_loops},
                   {"recognize_bags", recognize_bags},
                   {"multiply_bytes_as_floats", cpu::multiply_bytes_as_floats}});
  pipeline.insert(find_pass(pipeline, "layout"),
                  {{"recognize_group_norms", cpu::recognize_group_norms},
                   {"select_samplers", cpu::select_samplers}});
  // A norm over the channels is one of the last axis once they are last.
  pipeline.insert(find_pass(pipeline, "merge_linear_layers"),
                  {"recognize_norms", [](Graph& graph) { rewrite(graph, layer_norm_rules()); }});
  pipeline.insert(pipeline.end(),
                  {
                      {"normalize_integers", cpu::normalize_integers},
                      {"merge_projections", cpu::merge_projections},
                      {"select_integer_layers", cpu::select_integer_layers},
                      {"select_weight_only_matmuls", cpu::select_weight_only_matmuls},
                      {"select_block_layers", cpu::select_block_layers},
                      {"select_kernels", select_kernels},
                      {"share_tied_tables", cpu::share_tied_tables},
                      {"narrow_tables", cpu::narrow_tables},
                      {"fuse_threshold_backward", cpu::fuse_threshold_backward},
                      {"fuse_epilogues", cpu::fuse_epilogues},
                      {"propagate_quantization", cpu::propagate_quantization},
                      {"fuse_elementwise", cpu::fuse_elementwise},
                      {"fuse_conversions", cpu::fuse_conversions},
                      {"fuse_conv_chains", cpu::fuse_conv_chains},
                      {"fuse_copies", cpu::fuse_copies},
                      {"keep_bfloat16_between_layers", cpu::keep_bfloat16_between_layers},
                      {"remove_dead_code", remove_dead_code},
                  });
}

}  // namespace kiln
