#include "compiler/quantize/kinds.h"

#include <algorithm>

#include "compiler/ops/glow_kinds.h"

namespace kiln {
namespace {

/// Beyond `glow_kinds`: Glow's own spellings, and the operators of a float model that it fuses or
/// quantizes into a kind.
constexpr GlowKind kFloatSources[] = {
    {"ChannelShuffle", "Transpose"},
    {"ChannelwiseQuantizedConvolution", "Conv"},
    {"FullyConnected", "MatMul"},
    {"LogSoftMax", "LogSoftmax"},
    {"RowwiseQuantizedFullyConnected", "Gemm"},
    {"SoftMax", "Softmax"},
    {"SoftPlus", "Softplus"},
    {"SparseLengthsSum", "Gather"},
    {"SparseLengthsWeightedSum", "Gather"},
    {"Swish", "Mul"},
};

bool any_glow_kind(const auto& holds) {
  return std::ranges::any_of(glow_kinds(), holds) || std::ranges::any_of(kFloatSources, holds);
}

}  // namespace

bool is_glow_kind(std::string_view kind) {
  return any_glow_kind([&](const GlowKind& glow) { return glow.name == kind; });
}

bool names_operator(const std::vector<std::string>& kinds, std::string_view op_type) {
  return !op_type.empty() && std::ranges::any_of(kinds, [&](std::string_view kind) {
    return kind == op_type || any_glow_kind([&](const GlowKind& glow) {
             return glow.name == kind && glow.op_type == op_type;
           });
  });
}

}  // namespace kiln
