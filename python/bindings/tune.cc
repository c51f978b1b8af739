#include "kiln/tune.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "common.h"
#include "data.h"
#include "kiln/profiler.h"

namespace kiln::python {
namespace {

/// Copies, since a generator may fill the same array again.
std::vector<NamedData> checked_runs(const ModelSource& model, nb::handle feeds,
                                    const CompileOptions& compile) {
  const Profiler profiler = without_gil([&] { return Profiler(model, {.compile = compile}); });
  std::vector<NamedData> runs;
  for (const nb::handle one : feeds) {
    try {
      Borrowed borrowed;
      NamedData inputs = to_named_data(one, profiler.inputs(), borrowed);
      profiler.check(inputs);
      for (auto& [name, datum] : inputs) datum = datum.clone();
      runs.push_back(std::move(inputs));
    } catch (const Error& error) {
      throw Error("feeds[" + std::to_string(runs.size()) + "]: " + error.what());
    }
  }
  return runs;
}

nb::tuple to_tuple(const Quality& quality) {
  return nb::make_tuple(quality.error, quality.top1, quality.score, quality.seconds);
}

/// As plain tuples, which `_tune.py` names.
nb::tuple to_tuple(const Tuning& tuning) {
  nb::list layers;
  for (const LayerHarm& layer : tuning.layers) {
    layers.append(nb::make_tuple(to_str(layer.name), to_str(layer.kind), layer.harm,
                                 layer.keeps_float, to_str(dtype_name(layer.precision))));
  }
  nb::list rows;
  for (const auto& [title, floats, halves, integers, quality] : tuning.trade_offs) {
    rows.append(nb::make_tuple(to_str(title), floats, halves, integers, to_tuple(quality)));
  }
  return nb::make_tuple(
      nb::cast(tuning.profile, nb::rv_policy::copy), layers,
      nb::make_tuple(to_tuple(tuning.in_float), to_tuple(tuning.untuned), to_tuple(tuning.tuned)),
      rows, nb::cast(tuning.package, nb::rv_policy::copy));
}

double call_metric(nb::handle metric, const std::vector<NamedData>& runs) {
  const nb::gil_scoped_acquire acquire;
  nb::list all;
  for (const NamedData& outputs : runs) {
    const nb::dict named;
    // Copies, since the float model's outputs are kept, and the metric may change its arrays.
    for (const auto& [name, datum] : outputs) named[to_str(name)] = to_object(datum.clone());
    all.append(named);
  }
  return static_cast<double>(nb::float_(metric(all)));
}

nb::tuple tune_model(nb::handle model, nb::handle feeds, std::vector<int64_t> labels,
                     const CompileOptions& compile, std::optional<double> max_error,
                     std::optional<double> max_top1_drop, std::optional<double> max_metric_drop,
                     int64_t ranking_runs, int threads, nb::handle progress, nb::handle metric,
                     nb::handle timer) {
  const ModelSource source = to_model(model);
  const std::vector<NamedData> runs = checked_runs(source, feeds, compile);
  const TuneData data{std::ssize(runs), [&](int64_t index) { return runs[index]; },
                      std::move(labels)};
  // Running Python code lets a Ctrl-C be raised.
  const auto report = [&](int64_t trial, int64_t trials) {
    const nb::gil_scoped_acquire acquire;
    progress(trial, trials);
  };
  TuneOptions options{compile,      threads, max_error, max_top1_drop,
                      ranking_runs, report,  {},        max_metric_drop};
  if (!metric.is_none())
    options.metric = [&](const auto& outputs) { return call_metric(metric, outputs); };
  if (!timer.is_none()) {
    options.timer = [&](const Package& package) {
      const nb::gil_scoped_acquire acquire;
      return static_cast<double>(nb::float_(timer(nb::cast(package, nb::rv_policy::copy))));
    };
  }
  return to_tuple(without_gil([&] { return tune(source, data, options); }));
}

}  // namespace

void bind_tune(nb::module_& module) {
  module.def("tune", &tune_model, "model"_a, "feeds"_a, "labels"_a, "options"_a,
             "max_error"_a.none(), "max_top1_drop"_a.none(), "max_metric_drop"_a.none(),
             "ranking_runs"_a, "threads"_a, "progress"_a, "metric"_a.none(), "timer"_a.none());
}

}  // namespace kiln::python
