#include <fmt/format.h>
#include <unistd.h>
#include <filesystem>
#include <map>
#include <memory>

#include "commands.h"
#include "compile/model.h"
#include "support/outputs.h"
#include "support/process.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

struct CompileArguments {
  ModelArguments model;
  std::string output;
  std::string weights_file;
};

void report_quantized_layers(const std::string& file, const CompileOptions& options) {
  const std::vector<QuantizableLayer> layers = quantizable_layers(file, options);
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const QuantizableLayer& layer : layers) by_reason[layer.reason].push_back(layer.name);
  fmt::print(stderr, "Quantized {} of {} layers.\n", by_reason[""].size(), layers.size());
  for (const auto& [reason, names] : by_reason) {
    if (reason.empty()) continue;
    fmt::print(stderr, "  {}{}: {}.\n", printable(names[0]),
               names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "",
               printable(reason));
  }
}

void compile_command(CompileArguments& arguments) {
  const std::string& file = onnx_file(arguments.model);
  if (arguments.output.empty()) arguments.output = package_name(file);
  check_output(arguments.output, {file});
  check_output(arguments.weights_file, {file});
  const CompileOptions options = compile_options(arguments.model);
  const Package package = compile(file, options);
  while_writing([&] {
    if (arguments.weights_file.empty()) return package.save(arguments.output);
    package.save(arguments.output, arguments.weights_file);
  });
  if (!isatty(STDERR_FILENO)) return;
  if (options.quantize.profile) report_quantized_layers(file, options);
  for (const std::string& written : {arguments.output, arguments.weights_file}) {
    if (written.empty()) continue;
    fmt::print(stderr, "Wrote {} ({}).\n", printable(written),
               bytes_text(std::filesystem::file_size(written)));
  }
}

}  // namespace

void add_compile_command(const Command& program) {
  const auto arguments = std::make_shared<CompileArguments>();
  const Command command = program.subcommand("compile", "Compile a model to a package");
  add_model_options(command, Takes::kOnnx, arguments->model);
  command.option("-o,--output", "FILE",
                 "The package to write (default: here, named after the model)",
                 into(arguments->output));
  command.option("--weights-file", "FILE", "Write the weights apart from the program",
                 into(arguments->weights_file));
  command.examples(
      {"compile model.onnx", "compile model.onnx --profile profile.yaml -o int8.kiln"});
  command.on_run([arguments] { compile_command(*arguments); });
}

}  // namespace kiln::tool
