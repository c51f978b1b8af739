#pragma once

#include <string>
#include <vector>

#include "compiler/driver/quality.h"
#include "compiler/driver/quantization.h"
#include "kiln/tune.h"

namespace kiln {

/// Compiles a model in one way after another, and compares each with the float model.
class Trials {
 public:
  /// Runs the float model on all the data. The arguments must outlive it.
  Trials(const ModelSource& model, const TuneData& data, const TuneOptions& options);

  Package compiled(CompileOptions options) const;
  const Package& float_package() const { return float_package_; }
  const Quality& in_float() const { return in_float_; }

  /// On all the data, with its labels and the metric.
  Quality measure(const Package& package);
  /// Of each output, on the first `runs` sets of inputs.
  std::vector<double> errors(const Package& package, int64_t runs);

  /// The error when only the layers [first, last) are as `options` would have them, and the others
  /// compute in float32.
  double harm(CompileOptions options, std::span<const LayerChoice> layers, size_t first,
              size_t last);

  /// Each package's best seconds for a run. They take turns, so that noise treats them alike.
  std::vector<double> time(const std::vector<Package>& packages) const;

  /// For the progress that is reported.
  void expect_more(int64_t trials) { expected_trials_ = trial_ + trials; }

 private:
  Runner load(const Package& package) const;
  std::vector<Datum> run(const Runner& runner, int64_t index) const;

  const ModelSource& model_;
  const TuneData& data_;
  const TuneOptions& options_;
  int64_t trial_ = 0;
  int64_t expected_trials_ = 0;
  Package float_package_;
  /// The float model's outputs, run by run.
  std::vector<std::vector<Datum>> expected_;
  Quality in_float_;
};

}  // namespace kiln
