#include "partition/node_kinds.h"

#include <algorithm>
#include <sstream>

#include "opset/linear.h"
#include "opset/normalize.h"

namespace kiln::partition {
namespace {

/// Glow's kinds that are not named as in ONNX, each with the operators that it stands for.
constexpr std::pair<std::string_view, std::string_view> kGlowKinds[] = {
    {"AdaptiveAvgPool", "GlobalAveragePool"},
    {"AvgPool", "AveragePool GlobalAveragePool"},
    {"BatchedAdd", "Add"},
    {"BatchedReduceAdd", "ReduceSum"},
    {"BatchedReduceMax", "ReduceMax"},
    {"BatchedReduceMean", "ReduceMean"},
    {"BatchedReduceMin", "ReduceMin"},
    {"BatchedReduceProd", "ReduceProd"},
    {"BatchMatMul", "MatMul"},
    {"Broadcast", "Expand"},
    {"ChannelwiseQuantizedConvolution", "QLinearConv"},
    {"CmpEQ", "Equal"},
    {"CmpLT", "Less Greater"},
    {"CmpLTE", "LessOrEqual GreaterOrEqual"},
    {"ConvertTo", "Cast"},
    {"Convolution", "Conv"},
    {"Convolution3D", "Conv"},
    {"Dequantize", "DequantizeLinear"},
    {"EmbeddingBag", "EmbeddingBag"},
    {"EmbeddingBagByteRowwiseOffsets", "EmbeddingBag"},
    {"FullyConnected", "Gemm"},
    {"FusedRowwiseQuantizedSparseLengthsSum", "EmbeddingBag"},
    {"FusedRowwiseQuantizedSparseLengthsWeightedSum", "EmbeddingBag"},
    {"LocalResponseNormalization", "LRN"},
    {"LSTMUnit", "LSTM"},
    {"Modulo", "Mod"},
    {"Quantize", "QuantizeLinear"},
    {"ResizeBilinear", "Resize Upsample"},
    {"ResizeNearest", "Resize Upsample"},
    {"RowwiseQuantizedFullyConnected", "QLinearMatMul"},
    {"RowwiseQuantizedSparseLengthsWeightedSum", "EmbeddingBag"},
    {"Save", ""},
    {"ScatterData", "ScatterND"},
    {"Select", "Where"},
    {"SparseLengthsSum", "EmbeddingBag"},
    {"SparseLengthsWeightedSum", "EmbeddingBag"},
    {"Splat", "ConstantOfShape"},
};

std::set<std::string> to_operators(const Config& config, const std::vector<Mention>& kinds,
                                   const std::set<std::string>& operators) {
  std::set<std::string> names;
  for (const Mention& kind : kinds) {
    const std::string name = folded(kind.name);
    const auto* glow =
        std::ranges::find(kGlowKinds, name, [](const auto& entry) { return folded(entry.first); });
    if (glow != std::end(kGlowKinds)) {
      std::istringstream stream{std::string(glow->second)};
      for (std::string each; stream >> each;) names.insert(folded(each));
    } else if (operators.contains(name)) {
      names.insert(name);
    } else {
      config.fail_at(kind.line, "unknown kind of node '{}'; name an ONNX operator, such as Conv",
                     kind.name);
    }
  }
  return names;
}

/// What a node stands for. One that was recognized in pieces has the origin of just one of them.
std::vector<std::string> kinds_of(const Node& node) {
  const std::string origin = folded(node.origin().op_type);
  const Op& op = node.op();
  if (op.as<Attention>()) return {origin, "attention", "matmul", "softmax"};
  if (const auto* softmax = op.as<Softmax>()) {
    return {origin, softmax->log ? "logsoftmax" : "softmax"};
  }
  if (const auto* norm = op.as<LayerNorm>()) {
    return {origin, norm->center ? "layernormalization" : "rmsnormalization"};
  }
  if (folded(op.name()) == "embeddingbag") return {origin, "embeddingbag", "gather"};
  return {origin};
}

}  // namespace

KindFilter::KindFilter(const Config& config, const DeviceSpec& device,
                       const std::set<std::string>& operators)
    : allows_all_(device.allowed.empty()),
      allowed_(to_operators(config, device.allowed, operators)),
      denied_(to_operators(config, device.denied, operators)) {}

bool KindFilter::admits(const Node& node) const {
  if (allows_all_ && denied_.empty()) return true;
  const std::vector<std::string> kinds = kinds_of(node);
  const auto lists = [&](const std::set<std::string>& names) {
    return std::ranges::any_of(kinds, [&](const auto& kind) { return names.contains(kind); });
  };
  return !lists(denied_) && (allows_all_ || lists(allowed_));
}

}  // namespace kiln::partition
