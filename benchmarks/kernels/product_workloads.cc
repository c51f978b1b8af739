#include "product_workloads.h"

#include <fmt/format.h>

#include <cstring>
#include <memory>
#include <utility>

#include "common/base/memory.h"
#include "kernels/cpu/conv/chain.h"
#include "kernels/cpu/conv/choice.h"
#include "kernels/cpu/conv/conv.h"
#include "kernels/cpu/gemm/matmul.h"
#include "kernels/cpu/int8/conv.h"
#include "kernels/cpu/int8/weights.h"

namespace kiln::cpu {
namespace {

std::shared_ptr<float> filled(int64_t count) {
  const std::shared_ptr<std::byte> bytes = allocate(count * sizeof(float));
  auto* values = reinterpret_cast<float*>(bytes.get());
  for (int64_t i = 0; i < count; ++i) values[i] = 0.01f * static_cast<float>(i % 13 - 6);
  return {bytes, values};
}

/// Hands out stretches of a pool that is far larger than the caches. Any values are valid weights.
const float* cold_weights(int64_t count) {
  constexpr int64_t kPoolSize = 64 << 20;
  static const std::shared_ptr<float> pool = filled(kPoolSize);
  static int64_t used = 0;
  if (used + count > kPoolSize) used = 0;
  return pool.get() + std::exchange(used, used + round_up(count, kPanelWidth));
}

Workload matmul_workload(const char* model, int64_t m, int64_t k, int64_t n) {
  const auto prepare = [=]() -> Workload::Run {
    return [=, a = filled(m * k), c = filled(m * n), bias = filled(n)](Workspace& workspace) {
      const float* weights = cold_weights(packed_matrix_size(k, n));
      matmul({m, n, k, a.get(), k, weights, c.get(), n, {.bias = bias.get()}}, workspace);
    };
  };
  return {fmt::format("matmul/{}/{}x{}x{}", model, m, k, n), 2.0 * m * n * k, prepare};
}

/// A layer with a ReLU, and with padding that keeps the size but for the stride.
ConvParams layer(Extent input, const ConvFilter& filter) {
  const Extent output = {ceil_div(input.height, filter.stride.height),
                         ceil_div(input.width, filter.stride.width)};
  return {.filter = filter,
          .algorithm = choose_conv_algorithm(filter, output),
          .input_size = input,
          .output_size = output,
          .padding = {filter.kernel.height / 2, filter.kernel.width / 2},
          .input_stride = filter.input_channels,
          .input_is_planar = filter.input_channels == 3,
          .output_stride = filter.output_channels,
          .epilogue = {.lo = 0}};
}

ConvParams dense(int64_t side, int64_t inputs, int64_t outputs, int64_t kernel,
                 int64_t stride = 1) {
  return layer({side, side}, {inputs, outputs, 1, {kernel, kernel}, {stride, stride}});
}

ConvParams depthwise(int64_t side, int64_t channels, int64_t kernel, int64_t stride) {
  return layer({side, side}, {channels, channels, channels, {kernel, kernel}, {stride, stride}});
}

double flops(const ConvParams& conv) {
  const ConvFilter& filter = conv.filter;
  return 2.0 * conv.output_size.area() * filter.output_channels * filter.group_inputs() *
         filter.kernel.area();
}

std::string describe(const ConvParams& conv) {
  constexpr const char* kAlgorithms[] = {"direct", "depthwise", "winograd2", "winograd4",
                                         "widened"};
  const ConvFilter& filter = conv.filter;
  return fmt::format("{}x{}x{}-{}/k{}x{}s{}/{}", conv.input_size.height, conv.input_size.width,
                     filter.input_channels, filter.output_channels, filter.kernel.height,
                     filter.kernel.width, filter.stride.width,
                     kAlgorithms[static_cast<int>(conv.algorithm)]);
}

/// Owns the activations of a convolution.
class BoundConv {
 public:
  explicit BoundConv(const ConvParams& conv)
      : conv_(conv),
        weight_count_(packed_filter_size(conv.filter, conv.algorithm)),
        input_(filled(conv.input_size.area() * conv.input_stride)),
        output_(filled(conv.output_size.area() * conv.output_stride)),
        bias_(filled(conv.output_stride)) {
    conv_.input = input_.get();
    conv_.output = output_.get();
    conv_.epilogue.bias = bias_.get();
  }

  ConvParams with_cold_weights() const {
    ConvParams conv = conv_;
    conv.packed_filter = cold_weights(weight_count_);
    return conv;
  }

 private:
  ConvParams conv_;
  int64_t weight_count_;
  std::shared_ptr<float> input_, output_, bias_;
};

Workload conv_workload(const char* model, const ConvParams& conv) {
  const auto prepare = [=]() -> Workload::Run {
    return [bound = BoundConv(conv)](Workspace& workspace) {
      convolve(bound.with_cold_weights(), workspace);
    };
  };
  return {fmt::format("conv/{}/{}", model, describe(conv)), flops(conv), prepare};
}

Workload chain_workload(const ConvParams& expand, int64_t stride, int64_t outputs) {
  const int64_t channels = expand.filter.output_channels;
  const ConvParams filter = depthwise(expand.output_size.width, channels, 3, stride);
  const ConvParams project = dense(filter.output_size.width, channels, outputs, 1);
  const auto prepare = [=]() -> Workload::Run {
    return [a = BoundConv(expand), b = BoundConv(filter),
            c = BoundConv(project)](Workspace& workspace) {
      const ConvParams stages[] = {a.with_cold_weights(), b.with_cold_weights(),
                                   c.with_cold_weights()};
      convolve_chain({stages}, workspace);
    };
  };
  return {fmt::format("chain/mobilenet/{}x{}-{}-{}/s{}", expand.input_size.width,
                      expand.filter.input_channels, channels, outputs, stride),
          flops(expand) + flops(filter) + flops(project), prepare};
}

/// Copies of packed weights that allow the given run, together far larger than the caches.
class ColdIntegerWeights {
 public:
  ColdIntegerWeights(const ConvFilter& filter, int run)
      : size_(packed_integer_filter_size(filter)),
        copies_(ceil_div(128 << 20, size_)),
        memory_(allocate(copies_ * size_)) {
    const std::vector<int8_t> weights(
        filter.output_channels * filter.group_inputs() * filter.kernel.area(),
        run == 0 ? 127 : kInt16SumLimit / (2 * run));
    pack_integer_filter(filter, {weights.data()}, oihw_strides(filter), memory_.get());
    for (int64_t i = 1; i < copies_; ++i) {
      std::memcpy(memory_.get() + i * size_, memory_.get(), size_);
    }
  }

  const std::byte* next() { return memory_.get() + used_++ % copies_ * size_; }

 private:
  int64_t size_;
  int64_t copies_;
  std::shared_ptr<std::byte> memory_;
  int64_t used_ = 0;
};

/// The same layer, from bytes to bytes.
Workload integer_workload(const char* model, ConvParams shape, int run = kMaxInt16Steps) {
  const ConvFilter& filter = shape.filter;
  if (filter.groups == 1) shape.algorithm = ConvAlgorithm::kDirect;
  const auto prepare = [=]() -> Workload::Run {
    return [=, weights = ColdIntegerWeights(filter, run),
            input = filled(shape.input_size.area() * filter.input_channels),
            output = filled(shape.output_size.area() * filter.output_channels)](
               Workspace& workspace) mutable {
      integer_convolve({.filter = filter,
                        .packed_filter = weights.next(),
                        .input_size = shape.input_size,
                        .output_size = shape.output_size,
                        .padding = {shape.padding.height, shape.padding.width},
                        .input = reinterpret_cast<const uint8_t*>(input.get()),
                        .input_stride = filter.input_channels,
                        .planar_input = shape.input_is_planar ? input.get() : nullptr,
                        .input_scale = {.scale = 0.001f},
                        .epilogue = {.bytes = reinterpret_cast<uint8_t*>(output.get()),
                                     .output_stride = filter.output_channels}},
                       workspace);
    };
  };
  return {fmt::format("int8/{}/{}/run{}", model, describe(shape), run), flops(shape), prepare};
}

void add_integer_layers(std::vector<Workload>& all) {
  for (const int run : {4, 2, 1, 0}) {
    all.push_back(integer_workload("minilm", layer({128, 1}, {384, 1536}), run));
  }
  for (const ConvParams& conv :
       {dense(224, 3, 64, 7, 2), dense(56, 64, 256, 1), dense(56, 64, 64, 3),
        dense(14, 1024, 256, 1), dense(7, 512, 512, 3)}) {
    all.push_back(integer_workload("resnet", conv));
  }
  for (const ConvParams& conv :
       {dense(224, 3, 32, 3, 2), dense(112, 16, 96, 1), dense(56, 144, 24, 1),
        depthwise(112, 96, 3, 2), depthwise(14, 384, 3, 1)}) {
    all.push_back(integer_workload("mobilenet", conv));
  }
  all.push_back(integer_workload("efficientnet", depthwise(14, 672, 5, 1)));
}

void add_matmuls(std::vector<Workload>& all) {
  const auto add_transformer = [&](const char* model, int64_t tokens, int64_t width) {
    all.push_back(matmul_workload(model, tokens, width, width));
    all.push_back(matmul_workload(model, tokens, width, 4 * width));
    all.push_back(matmul_workload(model, tokens, 4 * width, width));
  };
  add_transformer("minilm", 16, 384);
  add_transformer("minilm", 128, 384);
  add_transformer("gpt2", 128, 768);
  add_transformer("vit", 197, 768);
  all.push_back(matmul_workload("resnet", 1, 2048, 1000));
}

void add_resnet(std::vector<Workload>& all) {
  all.push_back(conv_workload("resnet", dense(224, 3, 64, 7, 2)));
  for (int64_t side = 56, channels = 64; side >= 7; side /= 2, channels *= 2) {
    all.push_back(conv_workload("resnet", dense(side, channels, 4 * channels, 1)));
    all.push_back(conv_workload("resnet", dense(side, 4 * channels, channels, 1)));
    if (side < 56)
      all.push_back(conv_workload("resnet", dense(2 * side, channels, channels, 3, 2)));
    ConvParams square = dense(side, channels, channels, 3);
    using enum ConvAlgorithm;
    for (const ConvAlgorithm algorithm : {kDirect, kWinograd2, kWinograd4}) {
      square.algorithm = algorithm;
      all.push_back(conv_workload("resnet", square));
    }
  }
}

void add_mobile_networks(std::vector<Workload>& all) {
  for (const ConvParams& conv :
       {dense(224, 3, 32, 3, 2), dense(112, 32, 16, 1), dense(112, 16, 96, 1),
        dense(56, 144, 24, 1), dense(14, 96, 576, 1), dense(7, 960, 160, 1),
        depthwise(112, 32, 3, 1), depthwise(112, 96, 3, 2), depthwise(28, 192, 3, 1),
        depthwise(14, 384, 3, 1), depthwise(7, 960, 3, 1)}) {
    all.push_back(conv_workload("mobilenet", conv));
  }
  for (const ConvParams& conv : {depthwise(56, 144, 5, 2), depthwise(28, 240, 5, 1),
                                 depthwise(14, 672, 5, 1), depthwise(7, 1152, 5, 1)}) {
    all.push_back(conv_workload("efficientnet", conv));
  }
  all.push_back(chain_workload(dense(224, 3, 32, 3, 2), 1, 16));
  all.push_back(chain_workload(dense(112, 16, 96, 1), 2, 24));
  all.push_back(chain_workload(dense(56, 24, 144, 1), 1, 24));
  all.push_back(chain_workload(dense(28, 32, 192, 1), 1, 32));
  all.push_back(chain_workload(dense(14, 64, 384, 1), 1, 64));
  all.push_back(chain_workload(dense(14, 96, 576, 1), 1, 96));
  all.push_back(chain_workload(dense(7, 160, 960, 1), 1, 160));
}

void add_narrow_outputs(std::vector<Workload>& all) {
  for (const ConvParams& conv :
       {layer({172, 264}, {8, 8, 1, {3, 39}}), layer({172, 264}, {8, 1, 1, {5, 5}}),
        layer({1, 44100}, {1, 1, 1, {1, 256}, {1, 2}}), dense(224, 32, 3, 9)}) {
    all.push_back(conv_workload("narrow", conv));
  }
}

}  // namespace

std::vector<Workload> product_workloads() {
  std::vector<Workload> all;
  add_matmuls(all);
  add_resnet(all);
  add_mobile_networks(all);
  add_narrow_outputs(all);
  add_integer_layers(all);
  return all;
}

}  // namespace kiln::cpu
