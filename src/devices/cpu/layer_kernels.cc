#include <array>

#include "devices/cpu/tuned_kernels.h"
#include "kernels/cpu/attention.h"
#include "kernels/cpu/conv_chain.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/recurrent.h"
#include "kernels/cpu/weights.h"

namespace kiln::cpu {
namespace {

Epilogue epilogue(const Finish& finish, const float* bias, const float* residual,
                  int64_t channels) {
  return {bias,       residual,    channels,
          finish.low, finish.high, finish.post.steps.empty() ? nullptr : &finish.post};
}

class MatMulKernel {
 public:
  explicit MatMulKernel(PackedMatMul op) : finish_(std::move(op.finish)) {
    check_program(finish_.post);
  }

  void operator()(KernelCall& call) const {
    const TensorView a = call.input(0);
    const TensorView c = call.output(0);
    const int64_t n = c.dim(-1);
    const int64_t k = a.dim(-1);
    matmul({c.size / n, n, k, a.as<float>(), k, call.input(1).as<float>(), c.as<float>(), n,
            epilogue(finish_, floats_or_null(call, 2), floats_or_null(call, 3), n)},
           call.workspace());
  }

 private:
  Finish finish_;
};

/// One convolution, on its own or in a chain.
class ConvStage {
 public:
  explicit ConvStage(PackedConv op)
      : op_(std::move(op)), fixed_{conv_filter(op_.format), conv_algorithm(op_.format)} {
    check_program(op_.finish.post);
  }

  /// The size of the image that this stage is given as input 0.
  Extent input_size(const TensorView& x) const {
    if (op_.planar_input) return {x.dim(2), x.dim(3)};
    return {x.rank() == 4 ? x.dim(1) : 1, x.dim(-2)};
  }

  /// The inputs at `weights` and after it are the packed filter and the bias.
  Conv describe(const KernelCall& call, Extent input, int weights, const float* residual) const {
    const Extents shape = call.sizes(op_.shape);
    Conv conv = fixed_;
    conv.packed_filter = call.input(weights).as<float>();
    conv.batch = shape[0];
    conv.input_size = input;
    conv.output_size = {shape.size() == 4 ? shape[1] : 1, shape[shape.size() - 2]};
    conv.padding = {call.size(op_.padding.at(0)), call.size(op_.padding.at(1))};
    conv.input = call.input(0).as<float>();
    conv.input_stride = conv.filter.input_channels;
    conv.input_is_planar = op_.planar_input;
    conv.output = call.output(0).as<float>();
    conv.output_stride = conv.filter.output_channels;
    conv.epilogue =
        epilogue(op_.finish, floats_or_null(call, weights + 1), residual, conv.output_stride);
    return conv;
  }

  void operator()(KernelCall& call) const {
    convolve(describe(call, input_size(call.input(0)), 1, floats_or_null(call, 3)),
             call.workspace());
  }

 private:
  PackedConv op_;
  Conv fixed_;
};

class ChainKernel {
 public:
  explicit ChainKernel(const kiln::ConvChain& op)
      : stages_(op.stages.begin(), op.stages.end()), depthwise_(op.depthwise) {
    if (depthwise_ > 1 || depthwise_ >= stages_.size() || stages_.size() > depthwise_ + 2) {
      fail("a chain of convolutions is malformed");
    }
  }

  void operator()(KernelCall& call) const {
    std::array<Conv, 3> convs;
    Extent image = stages_[0].input_size(call.input(0));
    for (int i = 0; i < std::ssize(stages_); ++i) {
      const float* residual = i + 1 == std::ssize(stages_) ? floats_or_null(call, 1) : nullptr;
      convs.at(i) = stages_[i].describe(call, image, 2 + 2 * i, residual);
      image = convs.at(i).output_size;
    }
    const Conv* depthwise = &convs.at(depthwise_);
    convolve_chain({depthwise_ > 0 ? depthwise - 1 : nullptr, depthwise,
                    depthwise_ + 1 < stages_.size() ? depthwise + 1 : nullptr},
                   call.workspace());
  }

 private:
  std::vector<ConvStage> stages_;
  size_t depthwise_;
};

/// A `StridedView` of an input, with its sizes known. An axis of size 1 has stride 0.
struct BoundView {
  BoundView(const StridedView& view, const KernelCall& call, int input)
      : data(call.input(input).as<float>() + call.size(view.offset)),
        shape(call.sizes(view.shape)),
        strides(call.sizes(view.strides)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) strides[axis] = 0;
    }
  }

  HeadRows<const float> head_rows() const { return {data, strides[0], strides[1], strides[2]}; }

  const float* data;
  Extents shape;
  Extents strides;
};

void run(const StridedAttention& op, KernelCall& call) {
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
                         .q = q.head_rows(),
                         .k = k.head_rows(),
                         .v = v.head_rows(),
                         .output = {call.output(0).as<float>(), q.shape[2] * row, head, row}};
  if (op.views.size() > 3) {
    const BoundView mask(op.views[3], call, 3);
    params.mask = {mask.data, mask.strides[0], mask.strides[1], mask.strides[2], mask.strides[3]};
  }
  attention(params, call.workspace());
}

void run(const StridedMatMul& op, KernelCall& call) {
  const BoundView a(op.a, call, 0);
  const BoundView b(op.b, call, 1);
  const TensorView c = call.output(0);
  const int rows = c.rank() - 2;
  const auto matrix_strides = [&](const BoundView& x) {
    return MatrixStrides{x.strides[rows], x.shape.back() == 1 ? 1 : x.strides.back()};
  };
  const BatchedMatmul products{
      c.size_between(0, rows), c.dim(-2),         c.dim(-1), a.shape.back(),
      matrix_strides(a),       matrix_strides(b), c.dim(-1)};
  const auto locate = [&](int64_t index) {
    BatchedMatmul::Operands found{a.data, b.data, c.as<float>() + index * products.m * products.n};
    for (int axis = rows - 1; axis >= 0; index /= c.dim(axis--)) {
      found.a += index % c.dim(axis) * a.strides[axis];
      found.b += index % c.dim(axis) * b.strides[axis];
    }
    return found;
  };
  batched_matmul(products, locate, call.workspace());
}

RecurrentParams recurrent_params(const KernelCall& call, bool reverse) {
  const TensorView y = call.output(0);
  return {.length = y.dim(0),
          .batch = y.dim(1),
          .hidden = y.dim(2),
          .reverse = reverse,
          .input = call.input(0).as<float>(),
          .weights = call.input(1).as<float>(),
          .initial_h = floats_or_null(call, 2),
          .y = y.as<float>(),
          .y_step_stride = y.dim(1) * y.dim(2),
          .final_h = call.output(1).as<float>()};
}

void run(const PackedLstm& op, KernelCall& call) {
  lstm({recurrent_params(call, op.reverse), floats_or_null(call, 3), call.output(2).as<float>()},
       call.workspace());
}

void run(const PackedGru& op, KernelCall& call) {
  gru({recurrent_params(call, op.reverse), op.linear_before_reset, floats_or_null(call, 3)},
      call.workspace());
}

}  // namespace

KernelList layer_kernels() {
  return {
      prepared_kernel<PackedMatMul, MatMulKernel>(),
      prepared_kernel<PackedConv, ConvStage>(),
      prepared_kernel<kiln::ConvChain, ChainKernel>(),
      kernel<StridedAttention, run>(),
      kernel<StridedMatMul, run>(),
      kernel<PackedLstm, run>(),
      kernel<PackedGru, run>(),
  };
}

}  // namespace kiln::cpu
