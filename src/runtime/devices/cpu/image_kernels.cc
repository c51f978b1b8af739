#include <array>
#include <optional>

#include "kernels/cpu/conv/chain.h"
#include "kernels/cpu/conv/choice.h"
#include "kernels/cpu/image/pool.h"
#include "kernels/cpu/nn/copy.h"
#include "kernels/cpu/weight_packers.h"
#include "runtime/devices/cpu/image_geometry.h"
#include "runtime/devices/cpu/tuned_kernels.h"

namespace kiln::cpu {
namespace {

using Convolve = void (*)(const ConvParams&, Workspace&);

/// One convolution, on its own or in a chain.
class ConvStage {
 public:
  explicit ConvStage(PackedConv op)
      : op_(std::move(op)), fixed_{conv_filter(op_.format), running_algorithm(op_.format)} {
    check_program(op_.epilogue.post);
  }

  Extent input_size(const TensorView& x) const {
    return op_.planar_input ? Extent{x.dim(2), x.dim(3)} : image_size(x.shape);
  }

  /// All but the addresses of the images. The inputs at `weights` and after it are the packed
  /// filter and the bias.
  ConvParams describe(const KernelCall& call, Extent input, int weights,
                      const float* residual) const {
    const Extents shape = call.sizes(op_.shape);
    ConvParams conv = fixed_;
    conv.packed_filter = call.input(weights).as<float>();
    conv.batch = shape[0];
    conv.input_size = input;
    conv.output_size = image_size(shape);
    const Extent padding = extent_of(call.sizes(op_.padding));
    conv.padding = {padding.height, padding.width, op_.padding.size() == 3 ? padding.depth : 0};
    conv.input_stride = conv.filter.input_channels;
    conv.input_is_planar = op_.planar_input;
    conv.output_stride = conv.filter.output_channels;
    conv.epilogue =
        epilogue(op_.epilogue, floats_or_null(call, weights + 1), residual, conv.output_stride);
    return conv;
  }

  void run(KernelCall& call, Convolve convolve) const {
    const TensorView x = call.input(0);
    ConvParams conv = describe(call, input_size(x), 1, floats_or_null(call, 3));
    conv.input = x.as<float>();
    conv.output = call.output(0).as<float>();
    if (conv.in_bfloat16()) {
      conv.input_is_paired = is_paired(x), conv.input_stride = row_stride(x);
      conv.output_is_paired = is_paired(call.output(0)),
      conv.output_stride = row_stride(call.output(0));
    }
    convolve(conv, call.workspace());
  }

 private:
  PackedConv op_;
  ConvParams fixed_;
};

template <Convolve kConvolve>
struct ConvKernel : ConvStage {
  using ConvStage::ConvStage;
  void operator()(KernelCall& call) const { run(call, kConvolve); }
};

bool needs_no_winograd(const KernelQuery& query) {
  return reads_floats_or_pairs(query) &&
         !is_winograd(from_attributes<PackedConv>(query.attributes).format.algorithm);
}

class ChainKernel {
 public:
  /// The chain's inputs are the call's from `first_input` on.
  explicit ChainKernel(const ConvChain& op, int first_input = 0)
      : stages_(op.stages.begin(), op.stages.end()), first_input_(first_input) {
    if (!op.pools.empty()) pool_ = op.pools[0];
    if (stages_.size() > ConvChainParams::kMaxConvs || op.pools.size() > 1 ||
        (pool_ && (stages_.empty() || !is_tuned_pool(*pool_)))) {
      fail("a chain of convolutions is malformed");
    }
  }

  void operator()(KernelCall& call) const { write_channels(call, 0, convolve_without_winograd); }

  /// Writes the result's channels from `first` on, and returns how many that is. `convolve_alone`
  /// runs a chain that is only one convolution.
  int64_t write_channels(KernelCall& call, int64_t first, Convolve convolve_alone) const {
    const TensorView x = call.input(first_input_);
    const TensorView y = call.output(0);
    float* output = y.as<float>() + first;
    if (stages_.empty()) {
      copy_matrix(y.size / y.dim(-1), x.dim(-1), x.as<float>(), {x.dim(-1), 1}, output, y.dim(-1),
                  call.workspace());
      return x.dim(-1);
    }

    std::array<ConvParams, ConvChainParams::kMaxConvs> storage;
    const std::span convs = std::span(storage).first(stages_.size());
    Extent image = stages_[0].input_size(x);
    for (int i = 0; i < std::ssize(convs); ++i) {
      const bool is_last = i + 1 == std::ssize(convs);
      convs[i] = stages_[i].describe(call, image, first_input_ + 2 + 2 * i,
                                     is_last ? floats_or_null(call, first_input_ + 1) : nullptr);
      image = convs[i].output_size;
    }
    convs.front().input = x.as<float>();
    convs.back().output = output;
    convs.back().output_stride = y.dim(-1);
    const PoolParams pool = pool_ ? describe_pool(*pool_, call, image) : PoolParams();
    if (convs.size() == 1 && !pool_) {
      convolve_alone(convs[0], call.workspace());
    } else {
      convolve_chain({convs, pool_ ? &pool : nullptr}, call.workspace());
    }
    return convs.back().filter.output_channels;
  }

 private:
  std::vector<ConvStage> stages_;
  std::optional<Pool> pool_;
  int first_input_;
};

class ConcatKernel {
 public:
  explicit ConcatKernel(const ConvConcat& op) {
    int first_input = 0;
    for (const ConvChain& part : op.parts) {
      if (!part.pools.empty()) fail("a concatenation of convolutions is malformed");
      parts_.emplace_back(part, first_input);
      first_input += part.input_count();
    }
  }

  void operator()(KernelCall& call) const {
    int64_t channel = 0;
    for (const ChainKernel& part : parts_) {
      const Workspace::Scope scope(call.workspace());
      channel += part.write_channels(call, channel, convolve);
    }
  }

 private:
  std::vector<ChainKernel> parts_;
};

}  // namespace

struct ImageKernels {
  static constexpr std::array kEntries = {
      prepared_kernel<PackedConv, ConvKernel<convolve_without_winograd>>(needs_no_winograd),
      prepared_kernel<PackedConv, ConvKernel<convolve>>(reads_floats_or_pairs),
      prepared_kernel<ConvChain, ChainKernel>(kReadsFloats),
      prepared_kernel<ConvConcat, ConcatKernel>(kReadsFloats),
  };
};

KernelList image_kernels() { return list_of<ImageKernels>(); }

}  // namespace kiln::cpu
