#include "kiln/tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "commands.h"
#include "compile/model.h"
#include "kiln/profiler.h"
#include "profile/dataset.h"
#include "profile/labels.h"
#include "support/errors.h"
#include "support/outputs.h"
#include "support/process.h"
#include "support/progress.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

struct TuneArguments {
  ModelArguments model;
  DataArguments data;
  std::string labels;
  std::string output;
  TuneOptions options;
};

void check_usage(const TuneArguments& arguments) {
  const TuneOptions& options = arguments.options;
  if (!arguments.model.given.contains("--profile")) throw UsageError("--profile is required");
  if (!options.max_error && !options.max_top1_drop) {
    throw UsageError("a budget is required: --max-error or --max-top1-drop");
  }
  if (options.max_top1_drop && arguments.labels.empty()) {
    throw UsageError("--max-top1-drop needs --labels");
  }
}

/// Reads every file once, so that a bad one is named before the long work starts.
void check_files(const DataSet& data, const Profiler& profiler) {
  for (int64_t index = 0; index < data.size(); ++index) {
    const NamedData inputs = data.read(index);
    with_prefix(data.files_text(index), [&] { profiler.check(inputs); });
  }
}

void print_tuning(const Tuning& tuning) {
  std::vector<Row> layers{{"Rank", "Layer", "Kind", "Error alone", "Precision"}};
  for (const LayerHarm& layer : tuning.layers) {
    layers.push_back({std::to_string(layers.size()), layer.name, layer.kind,
                      fmt::format("{:.3g}", layer.harm),
                      layer.keeps_float ? "float" : "quantized"});
  }
  print_table("><<><", std::move(layers));

  const bool has_labels = tuning.in_float.top1.has_value();
  std::vector<Row> totals{{"Model", "Layers in float", "Error", has_labels ? "Top-1" : ""}};
  const auto add = [&](const char* title, size_t in_float, const Quality& quality) {
    totals.push_back({title, std::to_string(in_float), fmt::format("{:.3g}", quality.error),
                      quality.top1 ? fmt::format("{:.2f}%", *quality.top1) : ""});
  };
  add("Float", tuning.layers.size(), tuning.in_float);
  add("Quantized", 0, tuning.untuned);
  add("Tuned", std::ranges::count(tuning.layers, true, &LayerHarm::keeps_float), tuning.tuned);
  fmt::print("\n");
  print_table("<>>>", std::move(totals));
}

Tuning tune_on(const std::string& file, const TuneArguments& arguments) {
  TuneOptions options = arguments.options;
  options.compile = compile_options(arguments.model);
  options.threads = arguments.data.threads;
  const DataSet data = [&] {
    const Profiler profiler(file, {.compile = options.compile});
    DataSet found = with_prefix(file, [&] { return DataSet(arguments.data, profiler.inputs()); });
    check_files(found, profiler);
    return found;
  }();
  TuneData runs{data.size(), [&](int64_t index) { return data.read(index); }};
  if (!arguments.labels.empty()) runs.labels = read_labels(arguments.labels, data.first_files());

  ProgressBar bar("Tuning");
  options.progress = [&](int64_t trial, int64_t trials) { bar.show(trial, trials); };
  return tune(file, runs, options);
}

void tune_command(const TuneArguments& arguments) {
  check_usage(arguments);
  const std::string& file = onnx_file(arguments.model);
  std::vector<std::string> inputs = files_read(file, arguments.data);
  inputs.push_back(arguments.labels);
  check_output(arguments.output, inputs);
  const Tuning tuning = tune_on(file, arguments);
  if (!arguments.output.empty()) while_writing([&] { tuning.profile.save(arguments.output); });
  print_tuning(tuning);
}

}  // namespace

void add_tune_command(const Command& program) {
  const auto arguments = std::make_shared<TuneArguments>();
  TuneOptions& options = arguments->options;
  const Command command =
      program.subcommand("tune", "Find the fewest layers to keep in float, for an error budget");
  add_model_options(command, Takes::kOnnx, arguments->model);
  add_data_options(command, arguments->data);
  command.option("--max-error", "X", "The error allowed, as a share of the float outputs' size",
                 [&](const std::string& text) { options.max_error = parse_number(text, 0, 1e6); });
  command.option(
      "--max-top1-drop", "POINTS", "How far top-1 may fall, in percentage points",
      [&](const std::string& text) { options.max_top1_drop = parse_number(text, 0, 100); });
  command.option("--labels", "FILE", "Lines of CLASS, or of FILE CLASS", into(arguments->labels));
  command.option(
      "--ranking-runs", "N", "How many inputs rank the layers (default: 8)",
      [&](const std::string& text) { options.ranking_runs = parse_integer(text, 1, INT32_MAX); });
  command.option("-o,--output", "FILE", "Write a profile that keeps those layers in float",
                 into(arguments->output));
  command.examples(
      {"tune model.onnx --profile p.yaml --input-dataset x,npy,dir,data --max-error 0.02 -o "
       "t.yaml"});
  command.on_run([arguments] { tune_command(*arguments); });
}

}  // namespace kiln::tool
