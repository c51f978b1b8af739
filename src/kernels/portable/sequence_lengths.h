#pragma once

#include <cstdint>

#include "common/base/tensor_view.h"

namespace kiln::portable {

/// How many steps of a recurrent layer one sample runs. Throws if the input lacks so many.
inline int64_t checked_length(const TensorView& lengths, int64_t sample, int64_t steps) {
  const int64_t own = lengths.as<int32_t>()[sample];
  if (own < 0 || own > steps) {
    fail("sample {} has a sequence length of {}, but the input has {} steps", sample, own, steps);
  }
  return own;
}

}  // namespace kiln::portable
