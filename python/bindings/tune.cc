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

/// As plain tuples, which `_tune.py` names.
nb::tuple to_tuple(const Tuning& tuning) {
  nb::list layers;
  for (const LayerHarm& layer : tuning.layers) {
    layers.append(
        nb::make_tuple(to_str(layer.name), to_str(layer.kind), layer.harm, layer.keeps_float));
  }
  nb::list qualities;
  for (const Quality& quality : {tuning.in_float, tuning.untuned, tuning.tuned}) {
    qualities.append(nb::make_tuple(quality.error, quality.top1));
  }
  return nb::make_tuple(nb::cast(tuning.profile, nb::rv_policy::copy), layers, qualities);
}

nb::tuple tune_model(nb::handle model, nb::handle feeds, std::vector<int64_t> labels,
                     const CompileOptions& compile, std::optional<double> max_error,
                     std::optional<double> max_top1_drop, int64_t ranking_runs, int threads,
                     nb::handle progress) {
  const ModelSource source = to_model(model);
  const std::vector<NamedData> runs = checked_runs(source, feeds, compile);
  const TuneData data{std::ssize(runs), [&](int64_t index) { return runs[index]; },
                      std::move(labels)};
  // Running Python code lets a Ctrl-C be raised.
  const auto report = [&](int64_t trial, int64_t trials) {
    const nb::gil_scoped_acquire acquire;
    progress(trial, trials);
  };
  const TuneOptions options{compile, threads, max_error, max_top1_drop, ranking_runs, report};
  return to_tuple(without_gil([&] { return tune(source, data, options); }));
}

}  // namespace

void bind_tune(nb::module_& module) {
  module.def("tune", &tune_model, "model"_a, "feeds"_a, "labels"_a, "options"_a,
             "max_error"_a.none(), "max_top1_drop"_a.none(), "ranking_runs"_a, "threads"_a,
             "progress"_a);
}

}  // namespace kiln::python
