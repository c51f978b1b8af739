#include "kiln/verify.h"

#include <fmt/core.h>

#include "commands.h"
#include "kiln/error.h"

namespace kiln::tool {

void verify_command(const ModelArguments& model, const VerifyArguments& arguments) {
  const std::string& file = onnx_file(model);
  const VerifyOptions options{.compile = compile_options(model),
                              .runner = {.threads = arguments.threads},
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
    throw Error(fmt::format("{}: tensor '{}' is the first that differs from the reference: {}",
                            file, result.difference->tensor, result.difference->description));
  }
  fmt::print("All {} tensors agree with the reference. The largest error is {:.1e}.\n",
             result.tensors_compared, result.largest_error);
}

}  // namespace kiln::tool
