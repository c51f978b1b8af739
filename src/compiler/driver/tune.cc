#include "kiln/tune.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>

#include "common/base/error.h"
#include "compiler/driver/trials.h"
#include "kernels/cpu/simd/bfloat16.h"
#include "kiln/profiler.h"

namespace kiln {
namespace {

bool has_budget(const TuneOptions& options) {
  return options.max_error || options.max_top1_drop || options.max_metric_drop;
}

void check(const TuneData& data, const TuneOptions& options) {
  for (const auto& budget : {options.max_error, options.max_top1_drop, options.max_metric_drop}) {
    if (budget && !(*budget >= 0)) fail("a budget must be 0 or more, not {}", *budget);
  }
  if (options.max_top1_drop && data.labels.empty()) fail("a budget for top-1 needs labels");
  if (options.max_metric_drop && !options.metric) fail("a budget for a metric needs the metric");
  if (data.size < 1) fail("tuning needs at least one set of inputs, and there were none");
  if (options.ranking_runs < 1)
    fail("ranking needs at least one run, not {}", options.ranking_runs);
  if (options.compile.quantize.assert_all_quantized)
    fail("tuning chooses which layers are quantized, so it cannot assert that all are");
}

/// An earlier tuning does not bind this one.
Profile untuned_profile(const ModelSource& model, const TuneData& data,
                        const TuneOptions& options) {
  if (const auto& given = options.compile.quantize.profile) {
    return {.model = given->model, .runs = given->runs, .tensors = given->tensors};
  }
  Profiler profiler(model, {.compile = options.compile, .threads = options.threads});
  for (int64_t index = 0; index < data.size; ++index) {
    profiler.add(data.inputs(index));
    if (options.progress) options.progress(0, 1);
  }
  return profiler.profile();
}

bool may_use_bfloat16(const CompileOptions& options) {
  if (options.compute_type) return options.compute_type == DType::kBfloat16;
  return options.backend == CompileOptions().backend && !options.devices &&
         cpu::bfloat16_speedup() > 1;
}

/// From the fastest to the most exact.
enum class Rung : uint8_t { kInteger, kBfloat16, kFloat32 };

/// A rung for each layer.
using Mix = std::vector<Rung>;

/// Raises one layer to a rung.
struct Climb {
  size_t layer;
  Rung to;
  /// The squared error that it removes, over the time that it adds.
  double worth;
};

class Tuner {
 public:
  Tuner(const ModelSource& model, const TuneData& data, const TuneOptions& options)
      : model_(model),
        options_(options),
        profile_(untuned_profile(model, data, options)),
        uses_bfloat16_(may_use_bfloat16(options.compile)),
        layers_(layer_choices(model, options_for({}))),
        trials_(model, data, options) {
    for (const LayerChoice& layer : layers_) {
      lowest_.push_back(layer.is_exempt      ? Rung::kFloat32
                        : layer.is_quantized ? Rung::kInteger
                                             : lowest_float_rung());
    }
    measured_.emplace(raised(lowest_, Rung::kFloat32), trials_.in_float());
  }

  Tuning run() {
    trials_.expect_more(static_cast<int64_t>(layers_.size() + 3 * std::bit_width(layers_.size())));
    const Mix in_float = raised(lowest_, Rung::kFloat32),
              halves = raised(lowest_, lowest_float_rung());
    rank_climbs(!has_budget(options_) || is_enough(halves));

    std::vector<Mix> mixes = {in_float, halves};
    for (Mix& mix : has_budget(options_) ? mixes_within_budget() : mixes_of_lesser_errors()) {
      mixes.push_back(std::move(mix));
    }
    mixes.push_back(lowest_);
    time(mixes);

    Tuning result{.in_float = quality(in_float), .untuned = quality(lowest_)};
    const auto add_row = [&](const char* title, const Mix& mix) {
      const std::vector<DType> types = precisions(mix);
      const auto count = [&](DType type) { return std::ranges::count(types, type); };
      result.trade_offs.push_back({title, count(DType::kFloat32), count(DType::kBfloat16),
                                   count(options_.compile.quantize.precision), quality(mix)});
    };
    add_row("Float", in_float);
    if (uses_bfloat16_) add_row("bfloat16", halves);
    if (!has_budget(options_)) {
      for (const Mix& mix : unbeaten(mixes)) {
        if (mix != in_float && mix != halves && mix != lowest_) add_row("Mixed", mix);
      }
    }
    add_row("Quantized", lowest_);
    const Mix chosen = has_budget(options_) ? fastest_within_budget(mixes) : lowest_;
    result.tuned = quality(chosen);
    result.profile = *options_for(chosen).quantize.profile;
    result.layers = ranking(precisions(chosen));
    if (has_budget(options_)) {
      add_row("Tuned", chosen);
      result.package = compile(model_, options_for(chosen));
    }
    return result;
  }

 private:
  Rung lowest_float_rung() const { return uses_bfloat16_ ? Rung::kBfloat16 : Rung::kFloat32; }

  static Mix raised(Mix mix, Rung least) {
    for (Rung& rung : mix) rung = std::max(rung, least);
    return mix;
  }

  /// With an empty mix, each layer is as fast as the options let it be.
  CompileOptions options_for(const Mix& mix) const {
    CompileOptions options = options_.compile;
    const auto profile = std::make_shared<Profile>(profile_);
    for (size_t i = 0; i < mix.size(); ++i) {
      if (mix[i] == Rung::kInteger) continue;
      (mix[i] == Rung::kFloat32 ? profile->float_layers : profile->bfloat16_layers)
          .push_back(layers_[i].name);
    }
    const bool is_all_float = !mix.empty() && profile->float_layers.size() == mix.size();
    if (uses_bfloat16_ && !is_all_float) profile->compute_type = DType::kBfloat16;
    options.compute_type.reset();
    options.quantize.profile = profile;
    return options;
  }

  const Quality& quality(const Mix& mix) {
    const auto found = measured_.find(mix);
    if (found != measured_.end()) return found->second;
    return measured_.emplace(mix, trials_.measure(trials_.compiled(options_for(mix))))
        .first->second;
  }

  bool is_enough(const Mix& mix) {
    // Keeps a drop of exactly the budget from failing by rounding.
    constexpr double kSlack = 1e-9;
    const Quality &found = quality(mix), &best = trials_.in_float();
    const auto allows = [](std::optional<double> budget, double loss) {
      return !budget || loss <= *budget + kSlack;
    };
    return allows(options_.max_error, found.error) &&
           allows(options_.max_top1_drop, best.top1.value_or(0) - found.top1.value_or(0)) &&
           allows(options_.max_metric_drop, best.score.value_or(0) - found.score.value_or(0));
  }

  /// Errors from different layers are nearly independent, so each is measured alone. The output
  /// error ranks them for any budget: it is smooth, and a few inputs show it.
  void rank_climbs(bool bfloat16_is_enough) {
    const CompileOptions in_integers = options_for({}),
                         in_halves = options_for(raised(lowest_, Rung::kBfloat16));
    if (uses_bfloat16_ && !bfloat16_is_enough) trials_.expect_more(2 * std::ssize(layers_) + 16);
    harms_.resize(layers_.size());
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (lowest_[i] == Rung::kFloat32) continue;
      const LayerChoice& layer = layers_[i];
      // No estimate is so sure that a layer should climb for nothing.
      const auto worth = [&](double squared_error, double time) {
        return squared_error / std::max(time, 0.05 * layer.float32_time + 1);
      };
      const bool may_leave_halves = uses_bfloat16_ && !bfloat16_is_enough;
      const double half_harm = may_leave_halves ? trials_.harm(in_halves, layers_, i, i + 1) : 0;
      double last_worth = worth(half_harm * half_harm, layer.float32_time - layer.bfloat16_time);
      harms_[i] = half_harm;
      if (lowest_[i] == Rung::kInteger) {
        harms_[i] = trials_.harm(in_integers, layers_, i, i + 1);
        const double first_worth =
            worth(harms_[i] * harms_[i], float_time(layer) - layer.integer_time);
        climbs_.push_back({i, lowest_float_rung(), first_worth});
        last_worth = std::min(last_worth, first_worth);
      }
      if (may_leave_halves) climbs_.push_back({i, Rung::kFloat32, last_worth});
    }
    std::ranges::stable_sort(climbs_, std::greater(), &Climb::worth);
  }

  double float_time(const LayerChoice& layer) const {
    return uses_bfloat16_ ? layer.bfloat16_time : layer.float32_time;
  }

  static Mix climbed(Mix mix, std::span<const Climb> climbs) {
    for (const Climb& climb : climbs) mix[climb.layer] = std::max(mix[climb.layer], climb.to);
    return mix;
  }

  /// Makes the shortest run of the worthiest climbs that is enough. It is found by doubling, since
  /// it is usually short, and then by halving.
  Mix climb_until(const Mix& start, FunctionRef<bool(const Mix&)> suffices) const {
    std::vector<Climb> climbs = climbs_;
    std::erase_if(climbs, [&](const Climb& climb) { return start[climb.layer] >= climb.to; });
    const auto after = [&](size_t count) { return climbed(start, std::span(climbs).first(count)); };
    size_t too_few = 0, enough = 0;
    while (enough < climbs.size() && !suffices(after(enough))) {
      too_few = std::exchange(enough, std::min(2 * enough + 1, climbs.size()));
    }
    while (enough - too_few > 1) {
      const size_t middle = (too_few + enough) / 2;
      (suffices(after(middle)) ? enough : too_few) = middle;
    }

    // The ranking is an estimate, so the last climb may have made those just before it needless.
    climbs.resize(enough);
    while (climbs.size() > 1) {
      std::vector<Climb> fewer = climbs;
      fewer.erase(fewer.end() - 2);
      if (!suffices(climbed(start, fewer))) break;
      climbs = std::move(fewer);
    }
    return climbed(start, climbs);
  }

  /// The estimates leave out the conversions between layers, so there are several to be timed: with
  /// no integers, with integers only where they gain much, and with all that the budget allows.
  std::vector<Mix> mixes_within_budget() {
    constexpr double kClearGain = 1.5;
    Mix sparing = lowest_;
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (float_time(layers_[i]) < kClearGain * layers_[i].integer_time) {
        sparing[i] = std::max(sparing[i], lowest_float_rung());
      }
    }
    std::vector<Mix> mixes;
    for (const Mix& start : {raised(lowest_, lowest_float_rung()), sparing, lowest_}) {
      mixes.push_back(climb_until(start, [&](const Mix& mix) { return is_enough(mix); }));
    }
    return mixes;
  }

  std::vector<Mix> mixes_of_lesser_errors() {
    std::vector<Mix> mixes;
    for (const double share : {0.125, 0.25, 0.5}) {
      const double most = share * quality(lowest_).error;
      mixes.push_back(
          climb_until(lowest_, [&](const Mix& mix) { return quality(mix).error <= most; }));
    }
    return mixes;
  }

  /// Drops repeats, and notes the time of each.
  void time(std::vector<Mix>& mixes) {
    std::vector<Mix> distinct;
    std::vector<Package> packages;
    for (const Mix& mix : mixes) {
      if (std::ranges::count(distinct, mix) > 0) continue;
      packages.push_back(distinct.empty() ? trials_.float_package()
                                          : trials_.compiled(options_for(mix)));
      if (!measured_.contains(mix)) measured_.emplace(mix, trials_.measure(packages.back()));
      distinct.push_back(mix);
    }
    const std::vector<double> seconds = trials_.time(packages);
    for (size_t i = 0; i < distinct.size(); ++i) measured_.at(distinct[i]).seconds = seconds[i];
    mixes = std::move(distinct);
  }

  /// From the most exact on, those that are clearly faster than all before them. The first is
  /// float's.
  std::vector<Mix> unbeaten(std::vector<Mix> mixes) {
    constexpr double kNoise = 1.03;
    std::ranges::stable_sort(mixes, {}, [&](const Mix& mix) { return quality(mix).error; });
    std::vector<Mix> kept = {mixes[0]};
    for (const Mix& mix : mixes) {
      if (kNoise * quality(mix).seconds < quality(kept.back()).seconds) kept.push_back(mix);
    }
    return kept;
  }

  Mix fastest_within_budget(std::vector<Mix> mixes) {
    std::erase_if(mixes, [&](const Mix& mix) { return !is_enough(mix); });
    if (mixes.empty())
      fail("the budget is not met even in float, where the metric is {}",
           *trials_.in_float().score);
    return unbeaten(std::move(mixes)).back();
  }

  /// Compiling returns a layer to float if its neighbors make that faster.
  std::vector<DType> precisions(const Mix& mix) const {
    std::vector<DType> types;
    const std::vector<LayerChoice> compiled = layer_choices(model_, options_for(mix));
    for (size_t i = 0; i < mix.size(); ++i) {
      const bool is_half = uses_bfloat16_ && mix[i] != Rung::kFloat32;
      types.push_back(compiled[i].is_quantized ? options_.compile.quantize.precision
                      : is_half                ? DType::kBfloat16
                                               : DType::kFloat32);
    }
    return types;
  }

  std::vector<LayerHarm> ranking(const std::vector<DType>& types) const {
    std::vector<LayerHarm> ranked;
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (lowest_[i] != Rung::kInteger && harms_[i] == 0) continue;
      ranked.push_back({layers_[i].name, layers_[i].kind, harms_[i],
                        types[i] != options_.compile.quantize.precision, types[i]});
    }
    std::ranges::stable_sort(ranked, std::greater(), &LayerHarm::harm);
    return ranked;
  }

  const ModelSource& model_;
  const TuneOptions& options_;
  Profile profile_;
  bool uses_bfloat16_;
  std::vector<LayerChoice> layers_;
  Trials trials_;
  Mix lowest_;
  /// Each layer's error alone, on its lowest rung. It is 0 where it was not measured.
  std::vector<double> harms_;
  std::vector<Climb> climbs_;
  std::map<Mix, Quality> measured_;
};

}  // namespace

Tuning tune(const ModelSource& model, const TuneData& data, const TuneOptions& options) {
  check(data, options);
  return Tuner(model, data, options).run();
}

}  // namespace kiln
