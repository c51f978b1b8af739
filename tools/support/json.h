#pragma once

#include <string>
#include <vector>

#include "kiln/package.h"
#include "run/bench.h"

// All of the command's JSON is made in one file, because the library is slow to compile.

namespace kiln::tool {

std::string package_json(const Package& package);

std::string benchmark_json(const Package& package, const Benchmark& benchmark);

std::string blobs_json(const std::vector<Blob>& blobs);

}  // namespace kiln::tool
