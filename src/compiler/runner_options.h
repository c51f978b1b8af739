#pragma once

#include "kiln/runner.h"

namespace kiln {

/// For a job that compiles and then runs: its runner needs the plugins that it compiled with.
template <class JobOptions>
RunnerOptions runner_options(const JobOptions& options) {
  RunnerOptions runner = options.runner;
  runner.plugins.insert(runner.plugins.end(), options.compile.plugins.begin(),
                        options.compile.plugins.end());
  return runner;
}

}  // namespace kiln
