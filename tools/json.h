#pragma once

#include <span>
#include <string>

#include "bench.h"
#include "kiln/runner.h"

// All of the command's JSON is made in one file, because the library is slow to compile.

namespace kiln::tool {

std::string package_json(const Package& package);

std::string benchmark_json(const Package& package, const Benchmark& benchmark);

/// In Chrome's trace format, which Perfetto opens.
std::string trace_json(const Package& package, std::span<const LayerTime> times);

}  // namespace kiln::tool
