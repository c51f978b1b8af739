#include "kiln/verify.h"

#include <fmt/format.h>

#include "commands.h"
#include "compile/model.h"
#include "support/errors.h"
#include "support/inputs.h"

namespace kiln::tool {
namespace {

struct VerifyArguments {
  ModelArguments model;
  InputArguments inputs;
  std::optional<double> tolerance;
};

void verify_command(const VerifyArguments& arguments) {
  const ModelArguments& model = arguments.model;
  const std::string& file = onnx_file(model);
  const VerifyOptions options{.compile = compile_options(model),
                              .threads = arguments.inputs.threads,
                              .tolerance = arguments.tolerance};
  NamedData inputs;
  if (!arguments.inputs.assignments.empty()) {
    // Raw files and images take their types from a package, and this one is the quickest to make.
    CompileOptions unoptimized = options.compile;
    unoptimized.backend = "reference";
    inputs = read_inputs(arguments.inputs, compile(file, unoptimized));
  }
  const Verification result = verify(file, inputs, options);
  if (result.difference) {
    fail("{}: tensor '{}' is the first that differs from the reference: {}", file,
         result.difference->tensor, result.difference->description);
  }
  fmt::print("All {} tensors agree with the reference. The largest error is {:.1e}.\n",
             result.tensors_compared, result.largest_error);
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
  command.examples({"verify model.onnx --backend cuda"});
  command.on_run([arguments] { verify_command(*arguments); });
}

}  // namespace kiln::tool
