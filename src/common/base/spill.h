#pragma once

#include "kiln/tensor.h"

namespace kiln {

/// A view of the same numbers in a nameless temporary file, which takes memory only while it is
/// read. If no such file can be written, it is the tensor itself.
Tensor spilled(const Tensor& tensor);

}  // namespace kiln
