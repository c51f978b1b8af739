#include "compiler/frontend/onnx/operators.h"

namespace kiln::frontend::onnx {

// Each family is defined in the file of its name, under `operators/`.
Operators activation_operators();
Operators attention_operators();
Operators conditional_operators();
Operators constant_operators();
Operators container_operators();
Operators convolution_operators();
Operators distance_operators();
Operators einsum_operators();
Operators gemm_operators();
Operators gradient_operators();
Operators group_query_attention_operators();
Operators index_operators();
Operators loop_operators();
Operators loss_operators();
Operators math_operators();
Operators microsoft_attention_operators();
Operators microsoft_block_operators();
Operators microsoft_expert_operators();
Operators microsoft_fused_operators();
Operators microsoft_quantized_operators();
Operators ml_feature_operators();
Operators ml_linear_operators();
Operators ml_tree_operators();
Operators normalization_operators();
Operators optimizer_operators();
Operators pooling_operators();
Operators quantize_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduce_operators();
Operators reshape_operators();
Operators resize_operators();
Operators sampling_operators();
Operators shape_operators();
Operators signal_operators();
Operators slice_operators();
Operators suppression_operators();
Operators text_operators();
Operators trace_operators();

const Operators& operators() {
  static const Operators all = [] {
    // clang-format off
    const std::initializer_list<Operators> families = {
        activation_operators(),
        attention_operators(),
        conditional_operators(),
        constant_operators(),
        container_operators(),
        convolution_operators(),
        distance_operators(),
        einsum_operators(),
        gemm_operators(),
        gradient_operators(),
        group_query_attention_operators(),
        index_operators(),
        loop_operators(),
        loss_operators(),
        math_operators(),
        microsoft_attention_operators(),
        microsoft_block_operators(),
        microsoft_expert_operators(),
        microsoft_fused_operators(),
        microsoft_quantized_operators(),
        ml_feature_operators(),
        ml_linear_operators(),
        ml_tree_operators(),
        normalization_operators(),
        optimizer_operators(),
        pooling_operators(),
        quantize_operators(),
        random_operators(),
        recurrent_operators(),
        reduce_operators(),
        reshape_operators(),
        resize_operators(),
        sampling_operators(),
        shape_operators(),
        signal_operators(),
        slice_operators(),
        suppression_operators(),
        text_operators(),
        trace_operators(),
    };
    // clang-format on
    Operators list;
    for (const Operators& family : families) list.insert(list.end(), family.begin(), family.end());
    return list;
  }();
  return all;
}

}  // namespace kiln::frontend::onnx
