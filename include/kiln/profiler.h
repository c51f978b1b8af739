#pragma once

#include <memory>
#include <vector>

#include "kiln/compiler.h"
#include "kiln/profile.h"
#include "kiln/runner.h"

namespace kiln {

struct ProfileOptions {
  /// How to read the model. It always runs in float, on the processor.
  CompileOptions compile;
  /// That share each run. With 0, every core that the process may use.
  int threads = 0;
  /// Of each histogram, from 1 to 65,536. KL calibration needs more than 255.
  int bins = 1024;
};

/// Runs a model on one set of inputs after another, in memory that does not grow with their number.
/// One thread may use it at a time.
class Profiler {
 public:
  explicit Profiler(const ModelSource& model, const ProfileOptions& options = {});
  Profiler(Profiler&&) noexcept;
  Profiler& operator=(Profiler&&) noexcept;
  ~Profiler();

  const std::vector<Anchor>& inputs() const;

  /// Throws if the inputs' names, types or shapes do not suit the model, or if they hold NaN or
  /// plus infinity. Minus infinity is allowed, since masks hold it.
  void check(const NamedData& inputs) const;

  /// Checks the inputs and runs the model on them. If it throws, nothing is recorded.
  void add(const NamedData& inputs);

  /// Of the inputs so far. Throws if there have been none.
  Profile profile() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kiln
