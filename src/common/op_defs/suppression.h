#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// (boxes [B, N, 4], scores [B, C, N], limit, overlap threshold, score threshold) to int64 rows of
/// (batch, class, box). For each class it takes up to `limit` boxes from the best score down, and
/// skips a box whose intersection over union with one already taken is above the threshold. Of
/// equal scores the first wins. The last three are scalars, and the score threshold, which a score
/// must exceed, is optional.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "non_max_suppression";
  /// Whether a box is its center and its size, or else two opposite corners.
  bool centered = false;
  UnbackedSymbols count;
  void fields(auto& visit) { visit("centered", centered), visit("count", count); }
};

}  // namespace kiln
