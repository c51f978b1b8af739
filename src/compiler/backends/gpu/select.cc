#include "compiler/backends/gpu/select.h"

#include <algorithm>

#include "compiler/backends/gpu/ops.h"
#include "compiler/backends/gpu/packed_weights.h"
#include "compiler/backends/gpu/support.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/views.h"

namespace kiln::gpu {
namespace {

using Rewritten = std::optional<Value>;

Value packed_product(const BlockMatMul& op, Value x, const BlockOperands& matrix,
                     const Dims& shape) {
  const Value product = x.graph().add(
      GpuBlockMatMul{op, shape},
      {cast(x, DType::kFloat32), matrix.levels, {}, {}, matrix.scales, matrix.zero_points});
  return cast(product, x.dtype());
}

Rewritten select_block_matmul(Match<BlockMatMul> match) {
  if (unsupported_reason(match.node)) return std::nullopt;
  return packed_product(match.op, match.input(0),
                        {match.op.format, match.input(1), match.input(2), match.input(3)},
                        match.output().shape());
}

Rewritten select_resample(Match<Resample> match) {
  if (unsupported_reason(match.node)) return std::nullopt;
  const auto operand = [&](int index, double absent) {
    return match.input(index) ? *scalar_value(match.input(index)) : absent;
  };
  return match.node.graph().add(GpuResample{match.op, static_cast<bool>(match.input(1)),
                                            operand(1, 1), operand(2, 0), operand(3, 1)},
                                {match.input(0)});
}

Rewritten select_matmul(Match<MatMul> match) {
  if (unsupported_reason(match.node)) return std::nullopt;
  if (const std::optional<BlockOperands> matrix = pack_nibbles(match.input(1)))
    return packed_product({matrix->format}, match.input(0), *matrix, match.output().shape());
  const Dims shape = match.output().shape();
  Value a = with_rank(match.input(0), match.output().rank());
  Value b = with_rank(match.input(1), match.output().rank());
  // Matrices that all meet the same one are a single tall matrix, which leaves fewer tiles part
  // full.
  if (product(std::span(b.shape()).first(b.rank() - 2)) == 1) {
    a = flatten(a, 0, a.rank() - 1);
    b = reshape(b, {b.dim(-2), b.dim(-1)});
  }
  const Strided left = find_view(a, false);
  const Strided right = find_view(b, false);
  return a.graph().add(GpuMatMul{left.view, right.view, shape}, {left.base, right.base, {}, {}});
}

Rewritten select_conv(Match<Conv> match) {
  // A group with fewer outputs would fill less than a quarter of each tile.
  constexpr int64_t kMinTiledOutputs = 16;
  if (!match.op.channels_last || unsupported_reason(match.node)) return std::nullopt;
  const Value filter = match.input(1);
  Ints perm = axis_range(2, filter.rank());
  perm.insert(perm.end(), {1, 0});
  const Strided x = find_view(match.input(0), false);
  const int64_t groups = match.op.groups;
  const bool is_direct = filter.dim(0).offset() / groups < kMinTiledOutputs;
  return filter.graph().add(
      GpuConv{x.view, match.op.window, groups, is_direct, match.output().shape()},
      {x.base, simplest_transpose(filter, perm), {}, {}});
}

Rewritten select_attention(Match<Attention> match) {
  if (unsupported_reason(match.node)) return std::nullopt;
  GpuAttention op{match.op};
  Values bases;
  for (const Value input : match.node.inputs()) {
    if (!input) continue;
    const Strided found = find_view(input, false);
    op.views.push_back(found.view);
    bases.push_back(found.base);
  }
  return simplest_transpose(match.node.graph().add(op, bases), {0, 2, 1, 3});
}

/// Moves the reduced axes together, unless they are neighbors already.
Rewritten gather_reduced_axes(Match<Reduce> match) {
  const Ints& axes = match.op.axes;
  if (axes.empty() || axes.back() - axes.front() + 1 == std::ssize(axes)) return std::nullopt;
  const Value x = match.input(0);
  Ints perm = axis_range(0, x.rank());
  std::erase_if(perm, [&](int64_t axis) { return std::ranges::binary_search(axes, axis); });
  const Ints last = axis_range(std::ssize(perm), x.rank());
  perm.insert(perm.end(), axes.begin(), axes.end());
  return reshape(reduce(match.op.fn, simplest_transpose(x, perm), last), match.output().shape());
}

/// Such as the one that puts a filter in the kernels' order.
Values fold_transpose(Node& node) {
  return node.op().as<Transpose>() ? fold_constants(node) : Values();
}

}  // namespace

void select_kernels(Graph& graph) {
  rewrite(graph, {select_matmul, select_block_matmul, select_resample, select_conv,
                  select_attention, gather_reduced_axes, merge_transposes, fold_transpose});
}

}  // namespace kiln::gpu
