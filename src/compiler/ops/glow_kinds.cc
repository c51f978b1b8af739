#include "compiler/ops/glow_kinds.h"

namespace kiln {

std::span<const GlowKind> glow_kinds() {
  static constexpr GlowKind kKinds[] = {
      {"AdaptiveAvgPool", "GlobalAveragePool"},
      {"AvgPool", "AveragePool"},
      {"AvgPool", "GlobalAveragePool"},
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
      {"CmpLT", "Greater"},
      {"CmpLT", "Less"},
      {"CmpLTE", "GreaterOrEqual"},
      {"CmpLTE", "LessOrEqual"},
      {"ConvertTo", "Cast"},
      {"Convolution", "Conv"},
      {"Convolution", "FusedConv"},
      {"Convolution3D", "Conv"},
      {"Dequantize", "DequantizeLinear"},
      {"EmbeddingBag", "EmbeddingBag"},
      {"EmbeddingBagByteRowwiseOffsets", "EmbeddingBag"},
      {"FullyConnected", "FusedGemm"},
      {"FullyConnected", "Gemm"},
      {"FusedRowwiseQuantizedSparseLengthsSum", "EmbeddingBag"},
      {"FusedRowwiseQuantizedSparseLengthsWeightedSum", "EmbeddingBag"},
      {"InsertTensor", "Concat"},
      {"LocalResponseNormalization", "LRN"},
      {"LSTMUnit", "LSTM"},
      {"Modulo", "Mod"},
      {"Quantize", "QuantizeLinear"},
      {"ResizeBilinear", "Resize"},
      {"ResizeBilinear", "Upsample"},
      {"ResizeNearest", "Resize"},
      {"ResizeNearest", "Upsample"},
      {"RowwiseQuantizedFullyConnected", "QLinearMatMul"},
      {"RowwiseQuantizedSparseLengthsWeightedSum", "EmbeddingBag"},
      {"Save", ""},
      {"ScatterData", "ScatterND"},
      {"Select", "Where"},
      {"SparseLengthsSum", "EmbeddingBag"},
      {"SparseLengthsWeightedSum", "EmbeddingBag"},
      {"Splat", "ConstantOfShape"},
  };
  return kKinds;
}

}  // namespace kiln
