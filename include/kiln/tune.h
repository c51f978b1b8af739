#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kiln/compiler.h"
#include "kiln/profile.h"
#include "kiln/runner.h"

namespace kiln {

/// Sets of inputs, which are read many times over.
struct TuneData {
  int64_t size = 0;
  std::function<NamedData(int64_t index)> inputs;
  /// For a classifier: the right class of each row of its first output, run after run.
  std::vector<int64_t> labels;
};

/// At least one of the two budgets must be set.
struct TuneOptions {
  /// Its `quantize` must have a profile.
  CompileOptions compile;
  /// That share each run. With 0, every core that the process may use.
  int threads = 0;
  /// The most that `Quality::error` may be.
  std::optional<double> max_error;
  /// The most that `Quality::top1` may fall, in percentage points.
  std::optional<double> max_top1_drop;
  /// Layers are ranked on this many sets of inputs. Budgets are always checked on all.
  int64_t ranking_runs = 8;
  /// Called after each run, with the trial that it is part of and an estimate of how many there
  /// will be. It may throw, to stop tuning.
  std::function<void(int64_t trial, int64_t trials)> progress;
};

struct Quality {
  /// The root mean square of an output's difference from the float model's, over that of the float
  /// model's. For an output of integers, the share that differ. The worst output counts.
  double error = 0;
  /// In percent. Empty without labels.
  std::optional<double> top1;
};

struct LayerHarm {
  std::string name;
  std::string kind;
  /// `Quality::error` when only this layer is quantized.
  double harm = 0;
  bool keeps_float = false;
};

struct Tuning {
  /// The profile that was given, with the layers to keep in float.
  Profile profile;
  /// The layers that the options would quantize, the most harmful first.
  std::vector<LayerHarm> layers;
  Quality in_float;
  Quality untuned;
  Quality tuned;
};

/// Finds the fewest layers to keep in float, the most harmful first, that bring a quantized model
/// within the budget. It compiles the model about once for each layer.
Tuning tune(const ModelSource& model, const TuneData& data, const TuneOptions& options);

}  // namespace kiln
