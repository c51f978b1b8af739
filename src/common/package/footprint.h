#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/function_ref.h"
#include "common/package/executable.h"

// The memory that an executable takes.

namespace kiln {

/// For each argument of the program, whether its elements matter, and not just its shape.
std::vector<bool> reads_elements(const Executable& executable);

int64_t constant_bytes(const Executable& executable);

/// What one context holds during a run.
struct RunFootprint {
  /// 0 for one that is taken only for its shape.
  std::vector<int64_t> arguments;
  int64_t activations = 0;
  int64_t results = 0;
};

/// `value_of` gives each symbol, from its meaning. Sequences and maps count as nothing.
RunFootprint run_footprint(const Executable& executable,
                           FunctionRef<int64_t(const std::string&)> value_of);

}  // namespace kiln
