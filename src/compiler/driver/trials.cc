#include "compiler/driver/trials.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "common/base/error.h"
#include "compiler/quantize/quantize.h"

namespace kiln {
namespace {

CompileOptions without_loss(CompileOptions options) {
  options.quantize = {};
  options.compute_type.reset();
  return options;
}

}  // namespace

Trials::Trials(const ModelSource& model, const TuneData& data, const TuneOptions& options)
    : model_(model),
      data_(data),
      options_(options),
      float_package_(compiled(without_loss(options.compile))) {
  in_float_ = measure(float_package_);
}

Package Trials::compiled(CompileOptions options) const {
  options.for_generation = false;
  return compile(model_, options);
}

Quality Trials::measure(const Package& package) {
  const Runner runner = load(package);
  QualityMeter meter(data_.labels);
  std::vector<NamedData> all;
  for (int64_t index = 0; index < data_.size; ++index) {
    const std::vector<Datum> outputs = run(runner, index);
    if (index == std::ssize(expected_)) expected_.push_back(outputs);
    meter.add(outputs, expected_[index]);
    if (!options_.metric) continue;
    NamedData& named = all.emplace_back();
    for (size_t i = 0; i < outputs.size(); ++i) named[package.outputs()[i].name] = outputs[i];
  }
  ++trial_;
  Quality quality = meter.quality();
  if (options_.metric) quality.score = options_.metric(all);
  return quality;
}

std::vector<double> Trials::errors(const Package& package, int64_t runs) {
  const Runner runner = load(package);
  QualityMeter meter({});
  for (int64_t index = 0; index < std::min(runs, data_.size); ++index) {
    meter.add(run(runner, index), expected_[index]);
  }
  ++trial_;
  return meter.errors();
}

double Trials::harm(CompileOptions options, std::span<const LayerChoice> layers, size_t first,
                    size_t last) {
  for (size_t i = 0; i < layers.size(); ++i) {
    if (i < first || i >= last) options.quantize.float_layers.push_back(layers[i].name);
  }
  // Between float layers they may be faster in float too, and would then seem harmless.
  options.quantize.assert_all_quantized =
      quantizes(options.quantize) &&
      std::all_of(&layers[first], layers.data() + last,
                  [](const LayerChoice& layer) { return layer.is_quantized; });
  const std::vector<double> each = errors(compiled(std::move(options)), options_.ranking_runs);
  return each.empty() ? 0 : std::ranges::max(each);
}

std::vector<double> Trials::time(const std::vector<Package>& packages) const {
  std::vector<double> best(packages.size(), std::numeric_limits<double>::infinity());
  if (options_.timer) {
    std::ranges::transform(packages, best.begin(), options_.timer);
    return best;
  }
  using Clock = std::chrono::steady_clock;
  constexpr int kRounds = 7;
  constexpr std::chrono::milliseconds kTurn{25};
  std::vector<Runner> runners;
  for (const Package& package : packages) runners.push_back(load(package));
  const std::vector<Datum> inputs = runners[0].order_inputs(data_.inputs(0));
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < runners.size(); ++i) {
      // A turn's first run warms the caches, while the threads of the last runner go to sleep.
      const Clock::time_point end = Clock::now() + kTurn;
      for (int runs = 0; runs < 2 || Clock::now() < end; ++runs) {
        const Clock::time_point start = Clock::now();
        runners[i].run_in_order(inputs);
        best[i] = std::min(best[i], std::chrono::duration<double>(Clock::now() - start).count());
      }
      if (options_.progress) options_.progress(trial_, trial_ + 1);
    }
  }
  return best;
}

Runner Trials::load(const Package& package) const {
  return Runner(package, {.threads = options_.threads, .plugins = options_.compile.plugins});
}

std::vector<Datum> Trials::run(const Runner& runner, int64_t index) const {
  const NamedData inputs = data_.inputs(index);
  std::vector<Datum> outputs =
      with_context([&] { return fmt::format("run {}", index + 1); },
                   [&] { return runner.run_in_order(runner.order_inputs(inputs)); });
  if (options_.progress) options_.progress(trial_, std::max(expected_trials_, trial_ + 1));
  return outputs;
}

}  // namespace kiln
