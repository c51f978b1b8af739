#pragma once

#include <cstdint>

#include "common/base/dtype.h"
#include "common/base/workspace.h"
#include "common/op_defs/embedding.h"

namespace kiln::cpu {

/// The operands of an `EmbeddingBag`, as `portable::read_bags` gives them.
struct BagOperands {
  DType table_dtype = DType::kFloat32;
  const void* table = nullptr;
  int64_t index_count = 0;
  const int64_t* rows = nullptr;
  const float* weights = nullptr;  ///< Optional.
  int64_t bag_count = 0;
  const int64_t* begins = nullptr;
  const int64_t* ends = nullptr;
  float* output = nullptr;
};

/// Rows that are added between two stores of a bag's sums. Stores that wait on memory fill the
/// core's queue, and keep it from reading ahead.
inline constexpr int64_t kBagRowsAtOnce = 4;

/// Each bag is summed in order, by one thread.
void embedding_bag(const EmbeddingBag& op, const BagOperands& operands, Workspace& workspace);

}  // namespace kiln::cpu
