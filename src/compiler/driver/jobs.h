#pragma once

#include <string>
#include <vector>

#include "common/base/function_ref.h"

namespace kiln {

/// Calls `job` with the index of each name, on up to `threads` threads, all of which have ended
/// when it returns. An `Error` in one job stops no other, and one error reports all that failed.
/// Any other exception, such as an interrupt, ends them all.
void run_jobs(const std::vector<std::string>& names, int threads, FunctionRef<void(int)> job);

}  // namespace kiln
