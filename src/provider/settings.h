#pragma once

#include <map>
#include <string>

#include "kiln/compiler.h"
#include "kiln/runner.h"

namespace kiln::provider {

struct Settings {
  CompileOptions compile;
  RunnerOptions runner;
};

/// From the provider's options. Throws, naming it, for one that is unknown or has a wrong value.
Settings read_settings(const std::map<std::string, std::string>& options);

}  // namespace kiln::provider
