#include "common/op_defs/recurrent.h"
#include "common/op_defs/window.h"
#include "compiler/backends/cpu/bfloat16.h"
#include "compiler/backends/cpu/filter_format.h"
#include "compiler/backends/cpu/ops.h"
#include "compiler/backends/cpu/passes.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"
#include "compiler/passes/cleanup.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/stored_weights.h"
#include "compiler/passes/views.h"
#include "kernels/cpu/conv/choice.h"
#include "kernels/cpu/weight_packers.h"
#include "kernels/portable/kernels.h"

namespace kiln::cpu {
namespace {

using Rewritten = std::optional<Value>;

bool is_float32(Value x) { return x.dtype() == DType::kFloat32; }

Value packed_matrix(Value matrix, bool in_bfloat16 = false) {
  return matrix.graph().add(PackMatrix{in_bfloat16}, {matrix});
}

Rewritten select_matmul(Match<MatMul> match) {
  const Value a = match.input(0);
  const Value b = match.input(1);
  if (!is_float32(a)) return std::nullopt;
  const Dims shape = match.output().shape();
  const bool in_bfloat16 = suits_bfloat16(match.node);
  if (b.is_invariant() && b.type().size() == b.dim(-2) * b.dim(-1) && b.type().size() != 0) {
    const Value matrix = reshape(in_bfloat16 ? unstored_halves(b) : b, {b.dim(-2), b.dim(-1)});
    return a.graph().add(PackedMatMul{shape, {}, in_bfloat16},
                         {a, packed_matrix(matrix, in_bfloat16), {}, {}});
  }
  const int rank = match.output().rank();
  const Strided left = find_view(with_rank(a, rank), false);
  const Strided right = find_view(with_rank(b, rank), false);
  return a.graph().add(StridedMatMul{left.view, right.view, shape, in_bfloat16},
                       {left.base, right.base});
}

FilterFormat choose_format(Match<Conv> match, LargerWeights larger) {
  const Value filter = match.input(1);
  FilterFormat format = filter_format(match.op, filter);
  const Dims shape = match.output().shape();
  const Extent size = known_extent({shape.begin() + 1, shape.end() - 1});
  // Weights that are packed on every run are not worth transforming.
  format.algorithm = choose_conv_algorithm(
      conv_filter(format), size, larger == LargerWeights::kNever || !filter.is_invariant());
  if (!suits_bfloat16(match.node) || format.algorithm == ConvAlgorithm::kDepthwise) return format;

  // Where Winograd gains much, which is faster depends on the processor, so the load program
  // chooses. That does not reach into a region, which gets what suits AVX512-BF16.
  constexpr double kSlightGain = 1.25, kUsualSpeedup = 2;
  const double break_even = bfloat16_break_even(conv_filter(format), format.algorithm, size);
  const bool can_wait = is_winograd(format.algorithm) && !match.node.graph().is_region();
  if (break_even < (can_wait ? kSlightGain : kUsualSpeedup)) {
    format.algorithm = ConvAlgorithm::kDirectBfloat16;
  } else if (can_wait) {
    format.bfloat16_from = static_cast<float>(break_even);
  }
  return format;
}

Value select_float_conv(Match<Conv> match, LargerWeights larger) {
  PackedConv op{choose_format(match, larger), as_pair(match.op.window.pads_before, 0), false,
                match.output().shape()};

  const ConvAlgorithm algorithm = conv_algorithm(op.format);
  const Value planes = picture_planes(match.input(0));
  op.planar_input =
      planes && (algorithm == ConvAlgorithm::kDirect || algorithm == ConvAlgorithm::kPixelFolded);
  const Value x = op.planar_input ? planes : match.input(0);
  Value filter = match.input(1);
  if (op.format.bfloat16_from > 0) filter = stored_as_bfloat16(filter);
  if (algorithm == ConvAlgorithm::kDirectBfloat16) filter = unstored_halves(filter);
  const Value packed = x.graph().add(PackFilter{op.format}, {filter});
  return x.graph().add(op, {x, packed, {}, {}});
}

template <class General, class Selected>
Rewritten select_attention(Match<General> match) {
  if (!is_float32(match.output())) return std::nullopt;
  Selected op;
  op.attention = match.op;
  op.in_bfloat16 = suits_bfloat16(match.node);
  Values bases;
  for (int i = 0; i < 4 && match.input(i); ++i) {
    const Strided found = find_view(match.input(i), i < 3);
    op.views.push_back(found.view);
    bases.push_back(found.base);
  }
  if (const Value slots = match.input(4)) bases.push_back(slots);
  return simplest_transpose(match.node.graph().add(op, bases), {0, 2, 1, 3});
}

Values select_recurrent(Node& node) {
  const auto* lstm = node.op().as<Lstm>();
  const auto* gru = node.op().as<Gru>();
  if (!(lstm && lstm->is_standard()) && !(gru && gru->is_standard())) return {};
  const int64_t hidden = node.input(1).dim(0).constant().value_or(0);
  const Value lengths = node.input(3), peepholes = node.input(5);
  if (!is_float32(node.input(0)) || hidden == 0 || peepholes) return {};
  const bool has_lengths = static_cast<bool>(lengths);
  const Op op =
      lstm ? Op(PackedLstm{lstm->recurrence.reverse, hidden, has_lengths})
           : Op(PackedGru{gru->recurrence.reverse, hidden, gru->linear_before_reset, has_lengths});
  return node.graph().add_all(
      op, {node.input(0), packed_matrix(node.input(1)), node.input(2), node.input(4), lengths});
}

/// Applies `op` to the node's inputs, with the channels of the image and the result last.
Value with_channels_last(const Op& op, const Node& node) {
  Values inputs = node.inputs();
  inputs[0] = simplest_transpose(inputs[0], channels_last_order(inputs[0].rank()));
  return to_channels_first(node.graph().add(op, inputs));
}

Rewritten select_sample_points(Match<SamplePoints> match) {
  if (!is_float32(match.output())) return std::nullopt;
  return with_channels_last(SamplePixels{match.op}, match.node);
}

Rewritten select_roi_align(Match<RoiPool> match) {
  if (match.op.fn != RoiPool::Fn::kSampledAverage || !is_float32(match.input(0)) ||
      !is_float32(match.input(1))) {
    return std::nullopt;
  }
  return with_channels_last(RoiAlign{match.op}, match.node);
}

Values pack_constants(Node& node) {
  const auto* filter = node.op().as<PackFilter>();
  return filter && filter->format.bfloat16_from > 0 ? Values() : fold_with(packing_kernels(), node);
}

Values pack_all_but_winograd(Node& node) {
  const auto* filter = node.op().as<PackFilter>();
  return filter && is_winograd(filter->format.algorithm) ? Values() : pack_constants(node);
}

/// For the stored weights of a region that no kernel reads as they are. Those of the main graph
/// stay compressed in the package, and `hoist_invariants` has the load program widen them.
Values widen_in_package(Node& node) {
  const bool is_stored = node.output_count() == 1 && is_stored_weight(node.output());
  return is_stored ? fold_with(portable::kernels(), node) : Values();
}

}  // namespace

bool has_tuned_conv(const Node& node) {
  const std::optional<Ints> filter = to_ints(node.input(1).shape());
  return is_float32(node.input(0)) && filter && filter->size() <= 5 && product(*filter) > 0;
}

void select_samplers(Graph& graph) { rewrite(graph, {select_sample_points, select_roi_align}); }

void select_kernels(Graph& graph, LargerWeights larger) {
  const Rule select_conv([larger](Node& node) {
    const auto* op = node.op().as<Conv>();
    return op && op->channels_last ? Values{select_float_conv({*op, node}, larger)} : Values();
  });
  // A selected attention ends in a transpose, which the model's own usually cancels.
  rewrite(graph, {select_matmul, select_attention<Attention, StridedAttention>,
                  select_attention<RaggedAttention, StridedRaggedAttention>, select_recurrent,
                  merge_transposes, select_conv, absorb_into_group_norm});
  // A weight is packed once, however many layers use it.
  merge_common_subexpressions(graph);
  rewrite(graph, {larger == LargerWeights::kAtLoad ? pack_all_but_winograd : pack_constants});
  // The load program does not reach into regions, which would repeat that work on every run.
  for (const Node& node : graph) {
    for (const auto& region : node.regions()) {
      rewrite(*region, {widen_in_package, fold_constants, fold_large, pack_constants});
    }
  }
}

}  // namespace kiln::cpu
