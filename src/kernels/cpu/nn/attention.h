#pragma once

#include <cstdint>
#include <span>

#include "common/base/workspace.h"

namespace kiln::cpu {

/// A [batch, heads, rows, depth] tensor with contiguous rows. Strides count elements, and an
/// input's may be 0.
template <class T>
struct HeadRows {
  T* data = nullptr;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t row_stride = 0;

  T* at(int64_t batch, int64_t head, int64_t row = 0) const {
    return data + batch * batch_stride + head * head_stride + row * row_stride;
  }
};

/// A [batch, heads, queries, keys] tensor that is added to the scores. Any stride may be 0.
struct AttentionMask {
  const float* data = nullptr;  ///< Null for no mask.
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t query_stride = 0;
  int64_t key_stride = 0;
  /// As `Attention::mask_hides` and `Attention::hidden_scale`.
  bool hides = false;
  float hidden_scale = 1;
};

struct AttentionParams {
  int64_t batch = 1;
  int64_t heads = 1;
  /// Divides `heads`. Query head h reads key and value head h / (heads / kv_heads).
  int64_t kv_heads = 1;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  float scale = 1;
  /// Whether query i sees only the keys j <= i + causal_offset.
  bool causal = false;
  int64_t causal_offset = 0;
  /// Whether a query whose scores are all -inf gives zeros. Otherwise it gives NaN.
  bool zero_masked_rows = false;

  HeadRows<const float> q;
  HeadRows<const float> k;
  HeadRows<const float> v;
  AttentionMask mask;
  HeadRows<float> output;  ///< Must not overlap an input.
  /// Lets both matmuls round their operands to bfloat16, where that is faster.
  bool in_bfloat16 = false;
};

/// output = softmax(scale * Q K^T + mask) V, in scratch memory that is linear in the length.
/// The values of keys with no weight may go unread, so NaN among them need not reach the output.
void attention(const AttentionParams& params, Workspace& workspace);

/// Several at once, none of which is empty.
void attention(std::span<const AttentionParams> problems, Workspace& workspace);

}  // namespace kiln::cpu
