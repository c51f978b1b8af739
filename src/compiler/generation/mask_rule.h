#pragma once

#include <optional>
#include <vector>

#include "kiln/tensor.h"

namespace kiln::generation {

/// What a mask adds to the scores of one token, as [heads or 1][keys].
struct MaskRow {
  /// `mask` has one element or `keys` along its last axis.
  MaskRow(const Tensor& mask, int64_t keys);

  /// Less what it adds to the last key's, which a softmax does not notice.
  float at(int64_t head, int64_t distance) const;
  bool hides(int64_t distance) const;

  int64_t heads;
  int64_t keys;
  std::vector<float> values;
};

/// A mask that depends only on how far back a key lies, in the terms of `CachedAttention`.
struct MaskRule {
  /// From the row of the last position.
  explicit MaskRule(const MaskRow& row);

  bool explains(const MaskRow& row) const;

  int64_t window = 0;
  std::optional<Tensor> bias;
};

}  // namespace kiln::generation
