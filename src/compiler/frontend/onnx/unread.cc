#include "compiler/frontend/onnx/unread.h"

#include <algorithm>
#include <span>
#include <string>

#include "common/base/error.h"

namespace kiln::frontend::onnx {
namespace {

/// Each member is a list of words. No operators stand for all.
struct Exemption {
  std::string_view operators;
  std::string_view names;
};

constexpr Exemption kAttributes[] = {
    // These never change a result: they are hints, or they permit less than Kiln does anyway.
    {"", "consumed_inputs broadcast stash_type"},
    {"BatchNormalization", "spatial"},
    {"EmbedLayerNormalization", "mask_index_type"},
    {"GRU LSTM RNN", "output_sequence"},
    {"L1Distance L1DistanceGrad L2Distance L2DistanceGrad", "root_path"},
    {"LinearAttention", "chunk_size"},
    {"LinearClassifier", "multi_class"},
    {"MatMulBnb4", "training_mode"},
    {"TopK", "sorted"},
    {"TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
     "nodes_hitrates nodes_hitrates_as_tensor"},
    // These apply to only some forms of their operator, where the importer does read them.
    {"Attention", "q_num_heads kv_num_heads qk_matmul_output_mode rotary_embedding_dim"},
    {"Attention MultiHeadAttention QAttention", "mask_filter_value"},
    {"BatchNormalization", "momentum"},
    {"CastMap", "max_map"},
    {"CategoryMapper LabelEncoder", "default_float default_int64 default_string"},
    {"Dropout", "ratio seed"},
    {"FusedMatMul", "transA transB transBatchA transBatchB"},
    {"GroupQueryAttention",
     "rotary_interleaved smooth_softmax kv_cache_bit_width qk_norm_epsilon q_norm_epsilon "
     "k_norm_epsilon"},
    {"If", "then_branch else_branch"},
    {"Imputer", "replaced_value_float replaced_value_int64"},
    {"MaxPool", "storage_order"},
    {"Optional", "type"},
    {"Resize", "keep_aspect_ratio_policy"},
    {"RotaryEmbedding", "num_heads"},
    {"SVMClassifier SVMRegressor", "kernel_params kernel_type prob_a prob_b support_vectors"},
    {"StringNormalizer", "is_case_sensitive"},
};

/// Likewise for only some forms.
constexpr Exemption kInputs[] = {
    {"Dropout", "1"},                       // The ratio, outside training.
    {"GroupQueryAttention", "7 8 9"},       // The rotary tables and positions, without rotation.
    {"QEmbedLayerNormalization", "10 15"},  // The segments' scale and zero point, without segments.
    {"QGemm", "8"},                         // The zero point of a result that is not quantized.
    {"Resize", "1"},                        // The region, without cropping.
};

bool has_word(std::string_view words, std::string_view word) {
  return word.find(' ') == std::string_view::npos &&
         fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

bool is_exempt(std::span<const Exemption> table, std::string_view op_type, std::string_view name) {
  return std::ranges::any_of(table, [&](const Exemption& entry) {
    return (entry.operators.empty() || has_word(entry.operators, op_type)) &&
           has_word(entry.names, name);
  });
}

}  // namespace

bool may_leave_attribute(std::string_view op_type, std::string_view attribute) {
  // ONNX reserves such names for the notes of tools.
  return attribute.starts_with("__") || is_exempt(kAttributes, op_type, attribute);
}

bool may_leave_input(std::string_view op_type, int input) {
  return is_exempt(kInputs, op_type, std::to_string(input));
}

}  // namespace kiln::frontend::onnx
