#include "quantize/kinds.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

using Synonym = std::pair<std::string_view, std::string_view>;

/// Glow's kind, and an ONNX operator that Glow makes it from.
constexpr Synonym kGlowKinds[] = {
    {"AdaptiveAvgPool", "GlobalAveragePool"},
    {"AvgPool", "AveragePool"},
    {"AvgPool", "GlobalAveragePool"},
    {"BatchMatMul", "MatMul"},
    {"BatchedAdd", "Add"},
    {"BatchedReduceAdd", "ReduceSum"},
    {"BatchedReduceMax", "ReduceMax"},
    {"BatchedReduceMean", "ReduceMean"},
    {"BatchedReduceMin", "ReduceMin"},
    {"BatchedReduceProd", "ReduceProd"},
    {"ChannelShuffle", "Transpose"},
    {"ChannelwiseQuantizedConvolution", "Conv"},
    {"CmpEQ", "Equal"},
    {"CmpLT", "Less"},
    {"CmpLTE", "LessOrEqual"},
    {"ConvertTo", "Cast"},
    {"Convolution", "Conv"},
    {"Convolution", "FusedConv"},
    {"Convolution3D", "Conv"},
    {"FullyConnected", "FusedGemm"},
    {"FullyConnected", "Gemm"},
    {"FullyConnected", "MatMul"},
    {"InsertTensor", "Concat"},
    {"LocalResponseNormalization", "LRN"},
    {"LogSoftMax", "LogSoftmax"},
    {"ResizeBilinear", "Resize"},
    {"ResizeNearest", "Resize"},
    {"RowwiseQuantizedFullyConnected", "Gemm"},
    {"Save", ""},
    {"Select", "Where"},
    {"SoftMax", "Softmax"},
    {"SoftPlus", "Softplus"},
    {"SparseLengthsSum", "Gather"},
    {"SparseLengthsWeightedSum", "Gather"},
    {"Splat", "ConstantOfShape"},
    {"Swish", "Mul"},
};

}  // namespace

bool is_glow_kind(std::string_view kind) {
  return std::ranges::find(kGlowKinds, kind, &Synonym::first) != std::end(kGlowKinds);
}

bool names_operator(const std::vector<std::string>& kinds, std::string_view op_type) {
  return !op_type.empty() && std::ranges::any_of(kinds, [&](std::string_view kind) {
    return kind == op_type ||
           std::ranges::find(kGlowKinds, Synonym{kind, op_type}) != std::end(kGlowKinds);
  });
}

}  // namespace kiln
