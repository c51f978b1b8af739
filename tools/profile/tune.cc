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

bool has_budget(const TuneOptions& options) { return options.max_error || options.max_top1_drop; }

/// A profile and a package are told by their extensions. Under any other name, the command writes a
/// profile if it was given one.
bool writes_package(const TuneArguments& arguments) {
  const std::string extension = lowercase(std::filesystem::path(arguments.output).extension());
  if (extension == ".yaml" || extension == ".yml") return false;
  return extension == ".kiln" || !arguments.model.given.contains("--profile");
}

void check_usage(const TuneArguments& arguments) {
  const TuneOptions& options = arguments.options;
  if (!has_budget(options) && !arguments.output.empty()) {
    throw UsageError("-o needs a budget: --max-error or --max-top1-drop");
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

void print_layers(const Tuning& tuning) {
  std::vector<Row> rows{{"Rank", "Layer", "Kind", "Error alone", "Precision"}};
  for (const LayerHarm& layer : tuning.layers) {
    rows.push_back({std::to_string(rows.size()), layer.name, layer.kind,
                    fmt::format("{:.3g}", layer.harm), std::string(dtype_name(layer.precision))});
  }
  print_table("><<><", std::move(rows));
  fmt::print("\n");
}

void print_trade_offs(const Tuning& tuning) {
  std::vector<Row> rows{{"Model", "Layers: float32", "bfloat16", "integer", "Time, ms", "Speed",
                         "Error", tuning.in_float.top1 ? "Top-1" : ""}};
  for (const auto& [title, floats, halves, integers, quality] : tuning.trade_offs) {
    rows.push_back({title, std::to_string(floats), std::to_string(halves), std::to_string(integers),
                    fmt::format("{:.3f}", quality.seconds * 1e3),
                    fmt::format("{:.2f}x", tuning.in_float.seconds / quality.seconds),
                    fmt::format("{:.3g}", quality.error),
                    quality.top1 ? fmt::format("{:.2f}%", *quality.top1) : ""});
  }
  print_table("<>>>>>>>", std::move(rows));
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
  // The profile and the data's files have been read by now.
  check_output(arguments.output, {});
  TuneData runs{data.size(), [&](int64_t index) { return data.read(index); }};
  if (!arguments.labels.empty()) runs.labels = read_labels(arguments.labels, data.first_files());

  ProgressBar bar("Tuning");
  options.progress = [&](int64_t trial, int64_t trials) { bar.show(trial, trials); };
  return tune(file, runs, options);
}

void tune_command(TuneArguments& arguments) {
  check_usage(arguments);
  const std::string& file = onnx_file(arguments.model);
  if (arguments.output.empty() && has_budget(arguments.options) && writes_package(arguments)) {
    arguments.output = package_name(file);
  }
  std::vector<std::string> inputs = files_read(file, arguments.data);
  inputs.push_back(arguments.labels);
  check_output(arguments.output, inputs);
  const Tuning tuning = tune_on(file, arguments);
  if (tuning.package) print_layers(tuning);
  print_trade_offs(tuning);
  if (arguments.output.empty() || !tuning.package) return;
  while_writing([&] {
    writes_package(arguments) ? tuning.package->save(arguments.output)
                              : tuning.profile.save(arguments.output);
  });
  fmt::print("\nWrote {}.\n", printable(arguments.output));
}

}  // namespace

void add_tune_command(const Command& program) {
  const auto arguments = std::make_shared<TuneArguments>();
  TuneOptions& options = arguments->options;
  const Command command = program.subcommand(
      "tune", "Find the fastest precision for each layer, within an error budget");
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
  command.option("-o,--output", "FILE", "The package to write, or with .yaml, the tuned profile",
                 into(arguments->output));
  command.examples(
      {"tune model.onnx --input-dataset x,npy,dir,data",
       "tune model.onnx --input-dataset x,npy,dir,data --max-error 0.02 -o model.kiln"});
  command.on_run([arguments] { tune_command(*arguments); });
}

}  // namespace kiln::tool
