#pragma once

#include "common/op_defs/embedding.h"
#include "kernels/interface/kernel.h"

namespace kiln::portable {

/// An `EmbeddingBag`'s operands once they are checked, in scratch memory.
struct Bags {
  /// For each index, its row in the table, or -1 if that lies in another run of rows.
  const int64_t* rows;
  /// Bag i has the indices in [begins[i], ends[i]).
  const int64_t* begins;
  const int64_t* ends;
};

/// Throws if a bag has an index that is out of range.
Bags read_bags(const EmbeddingBag& op, KernelCall& call);

}  // namespace kiln::portable
