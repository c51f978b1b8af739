#pragma once

#include <cstdint>

#include "base/dtype.h"
#include "base/workspace.h"
#include "opset/embedding.h"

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

/// Each bag is summed in order, by one thread.
void embedding_bag(const EmbeddingBag& op, const BagOperands& operands, Workspace& workspace);

}  // namespace kiln::cpu
