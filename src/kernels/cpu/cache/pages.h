#pragma once

#include "common/op_defs/cache.h"
#include "kernels/interface/ragged_batch.h"
#include "kiln/tensor.h"

// Between pages and one row of the keys and values [batch, heads, length, depth] that models take
// and give. Both have one type, which is float32 or float16.

namespace kiln::cpu {

void copy_to_pages(const CacheSlot& slot, const Tensor& keys, const Tensor& values, int64_t row,
                   Pages pages);

void copy_from_pages(const CacheSlot& slot, Pages pages, int64_t row, Tensor& keys, Tensor& values);

}  // namespace kiln::cpu
