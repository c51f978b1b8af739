#include "kiln/tune.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "common/base/error.h"
#include "compiler/driver/quality.h"

namespace kiln {
namespace {

using Names = std::vector<std::string>;

void check(const TuneData& data, const TuneOptions& options) {
  if (!options.compile.quantize.profile) fail("tuning needs a profile");
  if (!options.max_error && !options.max_top1_drop) {
    fail("tuning needs a budget: the largest error, or the largest drop in top-1");
  }
  for (const std::optional<double>& budget : {options.max_error, options.max_top1_drop}) {
    if (budget && !(*budget >= 0)) fail("a budget must be 0 or more, not {}", *budget);
  }
  if (options.max_top1_drop && data.labels.empty()) fail("a budget for top-1 needs labels");
  if (data.size < 1) fail("tuning needs at least one set of inputs, and there were none");
  if (options.ranking_runs < 1)
    fail("ranking needs at least one run, not {}", options.ranking_runs);
}

class Tuner {
 public:
  Tuner(const ModelSource& model, const TuneData& data, const TuneOptions& options)
      : model_(model), data_(data), options_(options), base_(options.compile) {
    // An earlier tuning does not bind this one.
    result_.profile = *base_.quantize.profile;
    result_.profile.float_layers.clear();
    base_.quantize.profile = std::make_shared<const Profile>(result_.profile);
    base_.quantize.assert_all_quantized = false;
  }

  Tuning run() {
    list_layers();
    run_in_float();
    rank_layers();
    const Names kept = search();
    for (LayerHarm& layer : result_.layers) {
      layer.keeps_float = std::ranges::count(kept, layer.name) > 0;
    }
    result_.profile.float_layers = with_given(kept);
    return std::move(result_);
  }

 private:
  void list_layers() {
    std::set<std::string> seen;
    for (const QuantizableLayer& layer : quantizable_layers(model_, base_)) {
      if (!layer.reason.empty()) {
        unquantized_.push_back(layer.name);
      } else if (seen.insert(layer.name).second) {
        result_.layers.push_back({layer.name, layer.kind});
      }
    }
    const size_t count = result_.layers.size();
    trials_ = static_cast<int64_t>(2 + count + std::bit_width(count));
  }

  void run_in_float() {
    CompileOptions in_float = base_;
    in_float.quantize = {};
    const Runner runner = load(in_float);
    QualityMeter meter(data_.labels);
    for (int64_t index = 0; index < data_.size; ++index) {
      expected_.push_back(run_one(runner, index));
      meter.add(expected_.back(), expected_.back());
    }
    result_.in_float = meter.quality();
    ++trial_;
  }

  /// Errors from different layers are nearly independent, so each is measured alone. The output
  /// error ranks them even for a top-1 budget: it is smooth, and a few inputs show it.
  void rank_layers() {
    const int64_t runs = std::min(options_.ranking_runs, data_.size);
    for (LayerHarm& layer : result_.layers) {
      Names others = worst(result_.layers.size());
      std::erase(others, layer.name);
      CompileOptions options = keeping_in_float(others);
      // Between float layers it may be faster in float too, and would then seem harmless.
      if (std::ranges::count(unquantized_, layer.name) == 0) {
        Names& exempt = options.quantize.float_layers;
        exempt.insert(exempt.end(), unquantized_.begin(), unquantized_.end());
        options.quantize.assert_all_quantized = true;
      }
      layer.harm = measure(std::move(options), runs, {}).error;
    }
    std::ranges::stable_sort(result_.layers, std::greater(), &LayerHarm::harm);
  }

  /// Finds the shortest run of the most harmful layers that is enough: by doubling, since it is
  /// usually short, and then by halving.
  Names search() {
    const bool needs_none = is_enough({});
    result_.untuned = latest_;
    if (needs_none) return {};
    const size_t count = result_.layers.size();
    size_t too_few = 0;
    size_t enough = std::min<size_t>(1, count);
    while (!is_enough(worst(enough))) {
      if (enough == count) {
        fail("the budget is not met even with every layer in float, where the error is {:.3g}",
             latest_.error);
      }
      too_few = std::exchange(enough, std::min(2 * enough, count));
    }
    while (enough - too_few > 1) {
      const size_t middle = (too_few + enough) / 2;
      (is_enough(worst(middle)) ? enough : too_few) = middle;
    }

    // The ranking is an estimate, so the last layer may have made those just before it needless.
    Names kept = worst(enough);
    while (kept.size() > 1) {
      Names fewer = kept;
      fewer.erase(fewer.end() - 2);
      if (!is_enough(fewer)) break;
      kept = std::move(fewer);
    }
    return kept;
  }

  /// If it is, its quality becomes the result's.
  bool is_enough(const Names& in_float) {
    // Keeps a drop of exactly the budget from failing by rounding.
    constexpr double kSlack = 1e-9;
    latest_ = measure(keeping_in_float(in_float), data_.size, data_.labels);
    const double drop = result_.in_float.top1.value_or(0) - latest_.top1.value_or(0);
    if (options_.max_error && latest_.error > *options_.max_error) return false;
    if (options_.max_top1_drop && drop > *options_.max_top1_drop + kSlack) return false;
    result_.tuned = latest_;
    return true;
  }

  CompileOptions keeping_in_float(const Names& names) const {
    CompileOptions options = base_;
    options.quantize.float_layers = with_given(names);
    return options;
  }

  Quality measure(const CompileOptions& options, int64_t runs, std::span<const int64_t> labels) {
    const Runner runner = load(options);
    QualityMeter meter(labels);
    for (int64_t index = 0; index < runs; ++index)
      meter.add(run_one(runner, index), expected_[index]);
    ++trial_;
    return meter.quality();
  }

  Runner load(CompileOptions options) const {
    options.for_generation = false;
    return Runner(compile(model_, options),
                  {.threads = options_.threads, .plugins = options.plugins});
  }

  std::vector<Datum> run_one(const Runner& runner, int64_t index) const {
    const NamedData inputs = data_.inputs(index);
    std::vector<Datum> outputs =
        with_context([&] { return fmt::format("run {}", index + 1); },
                     [&] { return runner.run_in_order(runner.order_inputs(inputs)); });
    if (options_.progress) options_.progress(trial_, std::max(trials_, trial_ + 1));
    return outputs;
  }

  Names worst(size_t count) const {
    Names names;
    for (size_t i = 0; i < count; ++i) names.push_back(result_.layers[i].name);
    return names;
  }

  Names with_given(const Names& names) const {
    Names all = base_.quantize.float_layers;
    all.insert(all.end(), names.begin(), names.end());
    return all;
  }

  const ModelSource& model_;
  const TuneData& data_;
  const TuneOptions& options_;
  CompileOptions base_;
  /// The layers that the options leave in float anyway.
  Names unquantized_;
  /// The float model's outputs, run by run.
  std::vector<std::vector<Datum>> expected_;
  Tuning result_;
  Quality latest_;
  int64_t trial_ = 0;
  int64_t trials_ = 0;
};

}  // namespace

Tuning tune(const ModelSource& model, const TuneData& data, const TuneOptions& options) {
  check(data, options);
  return Tuner(model, data, options).run();
}

}  // namespace kiln
