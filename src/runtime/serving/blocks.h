#pragma once

#include <span>

#include "common/base/shape.h"
#include "kiln/tensor.h"

// Rectangular parts of host tensors, for building batches and taking them apart. Strings are copied
// as views, so a tensor that must outlive its sources needs `self_contained`.

namespace kiln::serving {

/// Where a block begins along one axis. Along the others, it begins at 0.
struct BlockStart {
  int axis = 0;
  int64_t source = 0;
  int64_t target = 0;
};

/// Copies a block of `shape`, which must fit both tensors.
void copy_block(const Tensor& source, Tensor& target, IntsView shape, BlockStart start);

/// Sets each element of `target` to the one element of `value`.
void fill(Tensor& target, const Tensor& value);

/// The tensor itself, or for strings a copy that owns their characters.
Tensor self_contained(Tensor tensor);

}  // namespace kiln::serving
