#pragma once

#include "common/base/file.h"
#include "kiln/tensor.h"

namespace kiln::io {

/// Reads numbers with commas, semicolons or white space between them, as a vector of `dtype`. As in
/// Glow, a fraction is cut off for an integer type; a number beyond the type's range is refused.
Tensor parse_number_text(Bytes file, DType dtype);

}  // namespace kiln::io
