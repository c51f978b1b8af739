#include <memory>

#include "commands.h"
#include "compile/model.h"
#include "support/outputs.h"
#include "support/process.h"

namespace kiln::tool {
namespace {

struct WeightsArguments {
  std::string model;
  std::string output;
};

void weights_command(const WeightsArguments& arguments) {
  check_output(arguments.output, {arguments.model});
  std::vector<Blob> blobs;
  for (const auto& [name, value] : read_weights(onnx_file({.files = {arguments.model}}))) {
    blobs.push_back(Blob::of_tensor(name, value));
  }
  while_writing([&] { write_blobs(arguments.output, blobs); });
}

}  // namespace

void add_weights_command(const Command& program) {
  const auto arguments = std::make_shared<WeightsArguments>();
  const Command command =
      program.subcommand("weights", "Save a model's weights, to replace those of a package");
  command.option("MODEL", "", "An ONNX file", into(arguments->model)).required();
  command.option("-o,--output", "FILE", "The file to write", into(arguments->output)).required();
  command.examples({"weights retrained.onnx -o retrained.weights"});
  command.on_run([arguments] { weights_command(*arguments); });
}

}  // namespace kiln::tool
