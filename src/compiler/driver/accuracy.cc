#include "compiler/driver/accuracy.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/base/convert.h"
#include "compiler/driver/trials.h"
#include "kiln/io.h"

namespace kiln {
namespace {

const TensorProfile* entry_for(const Profile* profile, const std::string& name,
                               const Datum& input) {
  if (!profile || input.kind() != Kind::kTensor || !is_float(input.tensor().dtype()))
    return nullptr;
  const auto found = profile->tensors.find(name);
  return found == profile->tensors.end() ? nullptr : &found->second;
}

/// Takes floats that are spread evenly over [-1, 1) to the profile's distribution.
Tensor shaped_like(const TensorProfile& entry, const Tensor& even) {
  std::vector<int64_t> ends(entry.histogram.size());
  std::partial_sum(entry.histogram.begin(), entry.histogram.end(), ends.begin());
  const auto total = static_cast<double>(entry.zeros + (ends.empty() ? 0 : ends.back()));
  const double range = double{entry.max} - entry.min;
  Tensor shaped = converted(even, DType::kFloat32).clone();
  for (float& value : shaped.elements<float>()) {
    const double share = (value + 1) / 2;
    const auto bin = std::ranges::upper_bound(ends, static_cast<int64_t>(share * total));
    const double place = ends.empty() ? share : (bin - ends.begin() + 0.5) / std::ssize(ends);
    value = !ends.empty() && bin == ends.end() ? 0 : static_cast<float>(entry.min + place * range);
  }
  return converted(shaped, even.dtype());
}

/// Whether the input reaches far beyond the profile's range, or fills only a sliver of it.
std::optional<std::string> range_hint(const std::string& name, const Tensor& input,
                                      const TensorProfile& entry) {
  constexpr double kSliver = 1.0 / 16;
  std::vector<float> values = to_vector<float>(input);
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  if (values.empty()) return std::nullopt;
  const auto [low, high] = std::ranges::minmax(values);
  const double range = double{entry.max} - entry.min;
  const bool is_beyond = low < entry.min - range / 2 || high > entry.max + range / 2;
  if (!is_beyond && (low == high || high - low >= kSliver * range)) return std::nullopt;
  return fmt::format(
      "input '{}' lies far from the profile's range: it runs from {:.3g} to {:.3g}, and the "
      "profile from "
      "{:.3g} to {:.3g}; profile the model on inputs that are scaled as the real ones are",
      name, low, high, entry.min, entry.max);
}

/// Halves the run of layers with the most harm in each, until the worst few stand alone. That takes
/// far fewer trials than there are layers.
std::vector<LayerBlame> worst_layers(Trials& trials, const CompileOptions& options,
                                     std::span<const LayerChoice> layers, double error) {
  constexpr size_t kMostNamed = 3;
  constexpr int kMostSplits = 12;
  struct Run {
    size_t first, last;
    double harm;

    /// Its likely worst layer's: more than an even share of the squared error, and less than all.
    double promise() const { return harm / std::pow(last - first, 0.25); }
  };
  std::vector<Run> runs = {{0, layers.size(), error}};
  std::vector<LayerBlame> named;
  for (int splits = 0; !runs.empty() && named.size() < kMostNamed;) {
    const bool must_finish = splits >= kMostSplits;
    const auto next = std::ranges::max_element(runs, {}, [&](const Run& run) {
      return must_finish && !named.empty() && run.last - run.first > 1 ? 0 : run.promise();
    });
    const Run run = *next;
    runs.erase(next);
    if (run.first == run.last || run.harm == 0) break;
    if (run.last - run.first == 1) {
      named.push_back({layers[run.first].name, layers[run.first].kind, run.harm});
      continue;
    }
    if (must_finish && !named.empty()) break;
    const size_t middle = (run.first + run.last) / 2;
    runs.push_back({run.first, middle, trials.harm(options, layers, run.first, middle)});
    runs.push_back({middle, run.last, trials.harm(options, layers, middle, run.last)});
    ++splits;
  }
  std::ranges::stable_sort(named, std::greater(), &LayerBlame::error);
  return named;
}

}  // namespace

double error_budget(const VerifyOptions& options) {
  if (options.max_error) return *options.max_error;
  const QuantizeOptions& quantize = options.compile.quantize;
  const auto budget = [](std::optional<DType> type) {
    if (type == DType::kBfloat16) return 0.1;
    return !type || bit_width(*type) >= 16 ? 0.02 : bit_width(*type) == 8 ? 0.15 : 0.4;
  };
  const bool is_integer = quantize.profile || quantize.activations != Activations::kAuto;
  return std::max({budget(compute_type_of(options.compile)), budget(quantize.weights),
                   budget(quantize.tables), is_integer ? budget(quantize.precision) : 0});
}

NamedData typical_inputs(const Package& package, const NamedData& given, const Profile* profile) {
  NamedData inputs = generate_inputs(package, given);
  for (auto& [name, input] : inputs) {
    const TensorProfile* entry = entry_for(profile, name, input);
    if (entry && !given.contains(name)) input = shaped_like(*entry, input.tensor());
  }
  return inputs;
}

Accuracy measure_accuracy(const ModelSource& model, const NamedData& inputs,
                          const VerifyOptions& options) {
  const TuneData data{1, [&](int64_t) { return inputs; }};
  const TuneOptions tuning{.compile = options.compile, .threads = options.threads};
  Trials trials(model, data, tuning);
  const Package package = trials.compiled(options.compile);
  const std::vector<double> errors = trials.errors(package, 1);

  Accuracy accuracy{.max_error = error_budget(options)};
  double worst = 0;
  for (size_t i = 0; i < errors.size(); ++i) {
    accuracy.outputs.push_back({package.outputs()[i].name, errors[i]});
    worst = std::max(worst, errors[i]);
  }
  accuracy.is_within_budget = worst <= accuracy.max_error;
  // A package that trains has no such list of layers.
  if (!options.compile.gradients && !options.compile.training) {
    accuracy.layers =
        worst_layers(trials, options.compile, layer_choices(model, options.compile), worst);
  }
  for (const auto& [name, input] : inputs) {
    const TensorProfile* entry = entry_for(options.compile.quantize.profile.get(), name, input);
    if (const auto hint = entry ? range_hint(name, input.tensor(), *entry) : std::nullopt) {
      accuracy.hints.push_back(*hint);
    }
  }
  return accuracy;
}

}  // namespace kiln
