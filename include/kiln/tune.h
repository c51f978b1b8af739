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

/// Sets of inputs, which are read many times over. The first is the one that is timed.
struct TuneData {
  int64_t size = 0;
  std::function<NamedData(int64_t index)> inputs;
  /// For a classifier: the right class of each row of its first output, run after run.
  std::vector<int64_t> labels;
};

/// Every budget that is set must be met. With none, tuning only reports what it could trade.
struct TuneOptions {
  /// If its `quantize` has no profile, one is made from the data. Its `compute_type` rules bfloat16
  /// in or out, which is otherwise used if this processor is fast in it.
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
  /// Scores a model by its outputs on all the data. Higher is better.
  std::function<double(const std::vector<NamedData>& outputs)> metric;
  /// The most that the metric may fall.
  std::optional<double> max_metric_drop;
  /// Gives a package's seconds for one run, such as on another machine, in place of timing it here.
  std::function<double(const Package& package)> timer;
};

struct Quality {
  /// The root mean square of an output's difference from the float model's, over that of the float
  /// model's. For an output of integers, the share that differ. The worst output counts.
  double error = 0;
  /// In percent. Empty without labels.
  std::optional<double> top1;
  /// Of `TuneOptions::metric`, if there is one.
  std::optional<double> score;
  /// For one run, at best.
  double seconds = 0;
};

struct LayerHarm {
  std::string name;
  std::string kind;
  /// `Quality::error` when only this layer is quantized or, if it cannot be, in bfloat16.
  double harm = 0;
  /// Whether it computes in float32 or bfloat16.
  bool keeps_float = false;
  DType precision = DType::kInt8;
};

/// One way to compile the model.
struct TradeOff {
  /// "Float", "bfloat16", "Mixed", "Quantized" or "Tuned".
  std::string title;
  int64_t float32_layers = 0;
  int64_t bfloat16_layers = 0;
  int64_t integer_layers = 0;
  Quality quality;
};

/// With no budget, `profile` and `tuned` are of the model that is wholly quantized.
struct Tuning {
  /// It holds the precision of each layer, so compiling with it gives `package`.
  Profile profile;
  /// Those whose harm was measured, the most harmful first.
  std::vector<LayerHarm> layers;
  Quality in_float;
  Quality untuned;
  Quality tuned;
  std::vector<TradeOff> trade_offs;
  /// Empty with no budget.
  std::optional<Package> package;
};

/// Chooses among float32, bfloat16 and int8 for each layer, for the least time within the budgets.
/// If nothing is faster than float32, it chooses that. It compiles the model about once for each
/// layer.
Tuning tune(const ModelSource& model, const TuneData& data, const TuneOptions& options);

}  // namespace kiln
