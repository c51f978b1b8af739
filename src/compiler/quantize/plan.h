#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "kiln/profile.h"
#include "kiln/quantize.h"

namespace kiln {

/// What is to become of a convolution, or a matmul with weights.
struct LayerPlan {
  enum class Treatment : uint8_t {
    kStatic,
    kDynamic,
    /// Both its weights and its input are integers in blocks.
    kBlocks,
    /// It computes in float, from narrower weights.
    kWeightOnly,
    /// The options say to leave it, or the model has quantized it already.
    kExempt,
    /// It cannot be quantized, or would gain nothing.
    kFloat,
    /// The user would expect it to be quantized, and must learn that it cannot be.
    kRefused,
  };

  Node* node;
  QuantizableLayer summary;
  Treatment treatment;
  /// The profile's entry for the layer's input, if it has one.
  const TensorProfile* input = nullptr;
};

/// In the order that they run, with those in regions.
std::vector<LayerPlan> plan_layers(Graph& graph, const QuantizeOptions& options);

/// Whether `float_kinds` or `float_layers` names the node.
bool is_exempt(const Node& node, const QuantizeOptions& options);

/// The entry for `x`, or for a tensor that has the same values in other places. Null if none.
const TensorProfile* find_entry(const Profile& profile, Value x);

/// Whether a backend can compute the op from integers, on their way from one layer to the next.
bool lies_between_layers(const Op& op);

/// For a smooth relative of ReLU, the input below which it is as good as zero.
std::optional<float> flat_below(const Op& op);

bool is_depthwise(const Node& layer);

/// Of the result of a convolution or a matmul.
int64_t channel_axis(const Node& layer);

/// The node that adds a constant to each channel of a layer's result, if that is its only use.
Node* find_bias(const Node& layer);

bool is_finite(const Tensor& floats);

}  // namespace kiln
