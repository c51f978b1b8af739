#include "compiler/quantize/layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/base/convert.h"
#include "common/op_defs/window.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/shape.h"
#include "compiler/quantize/weight_only.h"
#include "compiler/quantize/weight_rounding.h"

namespace kiln {
namespace {

using Treatment = LayerPlan::Treatment;

/// Builds the replacement for one layer.
class LayerBuilder {
 public:
  LayerBuilder(const LayerPlan& plan, const QuantizeOptions& options, const Node* bias)
      : plan_(plan),
        options_(options),
        graph_(plan.node->graph()),
        conv_(plan.node->op().as<Conv>()),
        weights_(plan.node->input(1)),
        channels_(weights_.dim(conv_ ? 0 : 1).offset()) {
    if (!bias) return;
    bias_ = to_vector<float>(*bias->input(1).constant());
    bias_.resize(channels_, float{bias_[0]});
  }

  Value with_weight_only() {
    const DType dtype = *options_.weights;
    const Value x = plan_.node->input(0);
    if (is_float(dtype)) return finish(x, cast(half_constant(weights_, dtype), DType::kFloat32));
    // A filter has too few weights along any one axis to fill blocks.
    if (dtype == DType::kInt4 && !conv_) return finish(x, blocked_weights());
    return finish(x, channelwise_weights({DType::kInt8, options_.per_channel}));
  }

  Value with_dynamic_input() {
    const DType to = options_.precision == DType::kInt8 ? DType::kUint8 : DType::kUint16;
    const Value x = graph_.add(FakeQuantizeRows{to}, {plan_.node->input(0)});
    return finish(x, channelwise_weights(integer_format()));
  }

  Value with_static_input(Value x) {
    const auto input_scale = static_cast<float>(*scalar_value(x.node().input(1)));
    WeightFormat format = integer_format();
    if (options_.precision == DType::kInt8 && options_.bias_precision == DType::kInt32) {
      // A bias must fit in the unit of the sums, with room for its correction.
      for (const float bias : bias_) {
        format.least_scales.push_back(2 * std::abs(bias) / kLargestBias / input_scale);
      }
    }
    const Value weights = channelwise_weights(format);
    round_bias(input_scale);
    return finish(x, weights);
  }

 private:
  WeightFormat integer_format() const {
    return {options_.precision, options_.per_channel,
            options_.schema == Schema::kSymmetricWithPower2Scale,
            options_.precision == DType::kInt8 && !is_depthwise(*plan_.node)};
  }

  Value constant(const std::vector<float>& values) const {
    return graph_.add_constant(to_tensor(values));
  }

  Value channelwise_weights(const WeightFormat& format) {
    Channels channels(*weights_.constant(), conv_ != nullptr);
    const std::vector<double> wanted = mean_sums(channels);
    scales_ = round_weights(channels, format);
    const std::vector<double> got = mean_sums(channels);
    if (!wanted.empty()) bias_.resize(channels_);
    for (size_t i = 0; i < wanted.size(); ++i) {
      bias_[i] += static_cast<float>(wanted[i] - got[i] * scales_[i]);
    }
    const Value scale = format.per_channel ? constant(scales_) : constant({scales_[0]});
    return dequantize({{conv_ ? 0 : 1}}, graph_.add_constant(channels.to_tensor(format.dtype)),
                      scale, {});
  }

  Value blocked_weights() const {
    Channels channels(*weights_.constant(), false);
    const std::vector<float> scales = round_blocks(channels, options_.block_size);
    return dequantize({{0, options_.block_size}},
                      graph_.add_constant(channels.to_tensor(DType::kInt4)),
                      reshape(constant(scales), {std::ssize(scales) / channels_, channels_}), {});
  }

  /// What each channel gives for the mean input. Empty if the bias is not to be corrected.
  std::vector<double> mean_sums(const Channels& channels) const {
    const int64_t groups = conv_ ? conv_->groups : 1;
    const TensorProfile* input = plan_.input;
    if (!options_.correct_bias || !input || !has_own_entry() ||
        std::ssize(input->means) != channels.inputs() * groups ||
        input->mean_axis != (conv_ ? 1 : plan_.node->input(0).rank() - 1)) {
      return {};
    }
    std::vector<double> sums(channels_);
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const float* means = &input->means[channel / (channels_ / groups) * channels.inputs()];
      for (int64_t tap = 0; tap < channels.taps(); ++tap) {
        const float* weights = &channels[channel][tap * channels.inputs()];
        sums[channel] += std::inner_product(weights, weights + channels.inputs(), means, 0.0);
      }
    }
    return sums;
  }

  /// If not, the entry is for the same values in other places, and its means do not apply.
  bool has_own_entry() const { return !plan_.node->input(0).name().empty(); }

  /// Never finer than the unit of the sums, to which it is added.
  void round_bias(float input_scale) {
    if (bias_.empty()) return;
    const DType dtype = options_.bias_precision;
    const auto [min, max] = std::ranges::minmax(bias_);
    const bool is_wide = dtype == DType::kInt32;
    const QuantGrid own = choose_grid(min, max, options_.schema, dtype);
    const IntegerLimits limits = integer_limits(dtype);
    for (int64_t i = 0; i < channels_; ++i) {
      const float least = is_wide ? std::abs(bias_[i]) / kLargestBias : own.scale;
      const double scale = std::max(least, input_scale * scales_[i]);
      if (scale == 0) continue;
      const double offset = is_wide ? 0 : own.offset;
      const double level =
          std::clamp(std::nearbyint(bias_[i] / scale) + offset, static_cast<double>(limits.min),
                     static_cast<double>(limits.max));
      bias_[i] = static_cast<float>((level - offset) * scale);
    }
  }

  Value finish(Value x, Value weights) const {
    const Value sums = graph_.add(plan_.node->op(), {x, weights});
    if (bias_.empty()) return sums;
    return sums + along_axis(constant(bias_), channel_axis(*plan_.node), sums.rank());
  }

  const LayerPlan& plan_;
  const QuantizeOptions& options_;
  Graph& graph_;
  const Conv* conv_;
  Value weights_;
  int64_t channels_;
  std::vector<float> bias_;
  std::vector<float> scales_;
};

}  // namespace

void quantize_layer(const LayerPlan& plan, const QuantizeOptions& options,
                    StaticActivations& activations) {
  if (!plan.summary.reason.empty()) return;
  Node& layer = *plan.node;
  Graph& graph = layer.graph();
  Node* bias = find_bias(layer);
  graph.insert_before(layer);
  LayerBuilder builder(plan, options, bias);
  const Value result = plan.treatment == Treatment::kStatic
                           ? builder.with_static_input(activations.rounded_input(plan))
                       : plan.treatment == Treatment::kDynamic ? builder.with_dynamic_input()
                                                               : builder.with_weight_only();
  graph.replace_uses((bias ? *bias : layer).output(), result);

  // The float weights go at once, so that a large model is never in memory twice.
  Node& weights = layer.input(1).node();
  if (bias) graph.erase(*bias);
  graph.erase(layer);
  if (!weights.is_used()) graph.erase(weights);
  graph.insert_at_end();
}

}  // namespace kiln
