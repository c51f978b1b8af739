#pragma once

#include <optional>

#include "common/base/atomic_file.h"
#include "kiln/tensor.h"

namespace kiln::io {

/// Takes every byte order, and Fortran order. NumPy stores the types of ml_dtypes as opaque
/// elements, which can be read only if `expected` says what they are.
Tensor parse_npy(Bytes file, std::optional<DType> expected);

void write_npy(AtomicFile& file, const Tensor& tensor);

}  // namespace kiln::io
