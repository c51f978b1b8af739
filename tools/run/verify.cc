#include "kiln/verify.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>

#include "commands.h"
#include "compile/model.h"
#include "support/errors.h"
#include "support/inputs.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

struct VerifyArguments {
  ModelArguments model;
  InputArguments inputs;
  std::optional<double> tolerance;
  std::optional<double> max_error;
};

void report_accuracy(const std::string& file, const Accuracy& accuracy, bool has_real_inputs) {
  std::vector<Row> outputs{{"Output", "Error against float"}};
  for (const OutputError& output : accuracy.outputs) {
    outputs.push_back({output.output, fmt::format("{:.3g}", output.error)});
  }
  fmt::print("\n");
  print_table("~>", std::move(outputs));
  std::vector<Row> layers{{"Most harmful layers", "Kind", "Error alone"}};
  for (const LayerBlame& layer : accuracy.layers) {
    layers.push_back({layer.name, layer.kind, fmt::format("{:.3g}", layer.error)});
  }
  if (layers.size() > 1) fmt::print("\n"), print_table("~<>", std::move(layers));

  std::vector<std::string> hints = accuracy.hints;
  if (!has_real_inputs) hints.emplace_back("the inputs were made up; give a real one with --input");
  if (accuracy.is_within_budget) {
    fmt::print("\nThe error is within the budget of {}.\n", accuracy.max_error);
    for (const std::string& hint : hints) fmt::print("Note: {}.\n", printable(hint));
    return;
  }
  std::fflush(stdout);
  const OutputError& worst = *std::ranges::max_element(accuracy.outputs, {}, &OutputError::error);
  fail(
      "{}: output '{}' has an error of {:.3g} against the float model, and the budget is {} "
      "(--max-error){}{}",
      file, worst.output, worst.error, accuracy.max_error, hints.empty() ? "" : "; ",
      fmt::join(hints, "; "));
}

void verify_command(const VerifyArguments& arguments) {
  const ModelArguments& model = arguments.model;
  const std::string& file = onnx_file(model);
  const VerifyOptions options{.compile = compile_options(model),
                              .threads = arguments.inputs.threads,
                              .tolerance = arguments.tolerance,
                              .max_error = arguments.max_error};
  NamedData inputs;
  if (!arguments.inputs.assignments.empty()) {
    // Raw files and images take their types from a package, and this one is the quickest to make.
    CompileOptions unoptimized = options.compile;
    unoptimized.backend = "reference";
    unoptimized.quantize = {};
    unoptimized.compute_type.reset();
    inputs = read_inputs(arguments.inputs, compile(file, unoptimized));
  }
  const Verification result = verify(file, inputs, options);
  if (result.difference) {
    fail("{}: tensor '{}' is the first that differs from the reference: {}", file,
         result.difference->tensor, result.difference->description);
  }
  fmt::print("All {} tensors agree with the reference. The largest error is {:.1e}.\n",
             result.tensors_compared, result.largest_error);
  if (result.accuracy) report_accuracy(file, *result.accuracy, !inputs.empty());
}

}  // namespace

void add_verify_command(const Command& program) {
  const auto arguments = std::make_shared<VerifyArguments>();
  const Command command =
      program.subcommand("verify", "Compare the compiled model with the unoptimized one");
  add_model_options(command, Takes::kOnnx, arguments->model);
  add_input_options(command, arguments->inputs);
  command.option(
      "--tolerance", "X", "The error allowed, as a share of a tensor's largest value",
      [arguments](const std::string& text) { arguments->tolerance = parse_number(text, 0, 1); });
  command.option(
      "--max-error", "X",
      "With quantization or bfloat16, the error allowed against the float model",
      [arguments](const std::string& text) { arguments->max_error = parse_number(text, 0, 1e6); });
  command.examples({"verify model.onnx --backend cuda",
                    "verify model.onnx --profile profile.yaml --input photo.png"});
  command.on_run([arguments] { verify_command(*arguments); });
}

}  // namespace kiln::tool
