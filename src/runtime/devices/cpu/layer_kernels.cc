#include "kernels/cpu/gemm/matmul.h"
#include "kernels/cpu/nn/ragged_attention.h"
#include "kernels/cpu/nn/recurrent.h"
#include "kernels/cpu/weight_packers.h"
#include "kernels/interface/bound_view.h"
#include "kernels/portable/sequence_lengths.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

void run(const PackedMatMul& op, KernelCall& call) {
  const TensorView a = call.input(0);
  const TensorView c = call.output(0);
  const int64_t n = c.dim(-1);
  const int64_t k = a.dim(-1);
  matmul({c.size / n, n, k, a.as<float>(), row_stride(a), call.input(1).as<float>(), c.as<float>(),
          row_stride(c), epilogue(op.epilogue, floats_or_null(call, 2), floats_or_null(call, 3), n),
          op.in_bfloat16, is_paired(a), is_paired(c)},
         call.workspace());
}

const float* floats_of(const BoundView& view) { return static_cast<const float*>(view.first); }

HeadRows<const float> head_rows(const BoundView& view) {
  return {floats_of(view), view.strides[0], view.strides[1], view.strides[2]};
}

AttentionParams attention_params(const StridedAttention& op, KernelCall& call) {
  const BoundView q(op.views.at(0), call, 0);
  const BoundView k(op.views.at(1), call, 1);
  const BoundView v(op.views.at(2), call, 2);
  const int64_t head = v.shape[3];
  const int64_t row = q.shape[1] * head;
  AttentionParams params{.batch = q.shape[0],
                         .heads = q.shape[1],
                         .kv_heads = k.shape[1],
                         .queries = q.shape[2],
                         .keys = k.shape[2],
                         .depth = q.shape[3],
                         .value_depth = head,
                         .scale = op.attention.scale,
                         .causal = op.attention.causal,
                         .causal_offset = call.size(op.attention.causal_offset),
                         // A sum over no keys is zero.
                         .zero_masked_rows = op.attention.zero_masked_rows || k.shape[2] == 0,
                         .q = head_rows(q),
                         .k = head_rows(k),
                         .v = head_rows(v),
                         .output = {call.output(0).as<float>(), q.shape[2] * row, head, row},
                         .in_bfloat16 = op.in_bfloat16};
  if (op.views.size() > 3) {
    const BoundView mask(op.views[3], call, 3);
    params.mask = {floats_of(mask),          mask.strides[0], mask.strides[1],
                   mask.strides[2],          mask.strides[3], op.attention.mask_hides,
                   op.attention.hidden_scale};
  }
  return params;
}

void run(const StridedAttention& op, KernelCall& call) {
  attention(attention_params(op, call), call.workspace());
}

void run(const StridedRaggedAttention& op, KernelCall& call) {
  const TensorView slots = call.input(4);
  ragged_attention(attention_params(op, call), std::span(slots.as<int64_t>(), slots.size),
                   slots.dim(1), call.workspace());
}

void run(const StridedMatMul& op, KernelCall& call) {
  const BoundView a(op.a, call, 0);
  const BoundView b(op.b, call, 1);
  const TensorView c = call.output(0);
  const int rows = c.rank() - 2;
  const auto matrix_strides = [&](const BoundView& x) {
    return MatrixStrides{x.strides[rows], x.shape.back() == 1 ? 1 : x.strides.back()};
  };
  const BatchedMatmul gemms{c.size_between(0, rows), c.dim(-2),         c.dim(-1), a.shape.back(),
                            matrix_strides(a),       matrix_strides(b), c.dim(-1), {},
                            op.in_bfloat16};
  const auto locate = [&](int64_t index) {
    BatchedMatmul::Operands found{floats_of(a), floats_of(b),
                                  c.as<float>() + index * gemms.m * gemms.n};
    for (int axis = rows - 1; axis >= 0; index /= c.dim(axis--)) {
      found.a += index % c.dim(axis) * a.strides[axis];
      found.b += index % c.dim(axis) * b.strides[axis];
    }
    return found;
  };
  batched_matmul(gemms, locate, call.workspace());
}

RecurrentParams recurrent_params(const KernelCall& call, bool reverse, bool has_lengths) {
  const TensorView y = call.output(0);
  for (int64_t i = 0; has_lengths && i < y.dim(1); ++i)
    portable::checked_length(call.input(4), i, y.dim(0));
  return {.length = y.dim(0),
          .batch = y.dim(1),
          .hidden = y.dim(2),
          .reverse = reverse,
          .input = call.input(0).as<float>(),
          .weights = call.input(1).as<float>(),
          .initial_h = floats_or_null(call, 2),
          .y = y.as<float>(),
          .y_step_stride = y.dim(1) * y.dim(2),
          .final_h = call.output(1).as<float>(),
          .lengths = has_lengths ? call.input(4).as<int32_t>() : nullptr};
}

void run(const PackedLstm& op, KernelCall& call) {
  lstm({recurrent_params(call, op.reverse, op.has_lengths), floats_or_null(call, 3),
        call.output(2).as<float>()},
       call.workspace());
}

void run(const PackedGru& op, KernelCall& call) {
  gru({recurrent_params(call, op.reverse, op.has_lengths), op.linear_before_reset,
       floats_or_null(call, 3)},
      call.workspace());
}

}  // namespace

struct LayerKernels {
  static constexpr std::array kEntries = {
      epilogue_kernel<PackedMatMul, run>(reads_floats_or_pairs),
      kernel<StridedAttention, run>(kReadsFloats),
      kernel<StridedRaggedAttention, run>(kReadsFloats),
      kernel<StridedMatMul, run>(kReadsFloats),
      kernel<PackedLstm, run>(kReadsFloats),
      kernel<PackedGru, run>(kReadsFloats),
  };
};

KernelList layer_kernels() { return list_of<LayerKernels>(); }

}  // namespace kiln::cpu
