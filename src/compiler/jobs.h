#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"

namespace kiln {

/// Calls `job` with the index of each name, on up to `threads` threads, all of which have ended
/// when it returns. Every job runs whatever becomes of the others, and one error reports all that
/// failed.
void run_jobs(const std::vector<std::string>& names, int threads, FunctionRef<void(int)> job);

}  // namespace kiln
