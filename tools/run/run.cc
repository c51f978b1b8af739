#include <memory>
#include <optional>

#include "commands.h"
#include "compile/model.h"
#include "support/inputs.h"
#include "support/outputs.h"
#include "support/process.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

/// Each tensor is to be a file.
struct NamedTensors {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
};

/// A sequence NAME gives NAME.0, NAME.1..., and a map gives NAME.keys and NAME.values.
NamedTensors flatten(const std::vector<Anchor>& anchors, const std::vector<Datum>& outputs) {
  NamedTensors all;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    all.names.push_back(name);
    all.tensors.push_back(tensor);
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Datum& output = outputs[i];
    if (output.kind() == Kind::kTensor) add(anchors[i].name, output.tensor());
    for (size_t item = 0; item < output.items().size(); ++item) {
      const std::string part = output.kind() == Kind::kSequence ? std::to_string(item)
                               : item == 0                      ? "keys"
                                                                : "values";
      add(anchors[i].name + '.' + part, output.items()[item]);
    }
  }
  return all;
}

struct RunArguments {
  ModelArguments model;
  InputArguments inputs;
  std::string output_dir = ".";
  std::string trace;
};

void run_command(const RunArguments& arguments) {
  // The trace may lie in a folder that does not exist yet.
  std::error_code absent;
  if (std::filesystem::exists(arguments.trace, absent)) {
    check_output(arguments.trace, arguments.model.files);
  }
  const Package package = open_model(arguments.model);
  const std::optional<Trace> trace =
      arguments.trace.empty() ? std::nullopt : std::optional(Trace());
  const Runner runner(package, {.threads = arguments.inputs.threads,
                                .trace = trace,
                                .plugins = arguments.model.options.plugins});
  const std::vector<Datum> inputs = runner.order_inputs(read_inputs(arguments.inputs, package));
  const NamedTensors outputs = flatten(package.outputs(), runner.run_in_order(inputs));
  const std::vector<std::string> stems = file_stems(outputs.names);

  std::vector<Row> rows;
  while_writing([&] {
    const NewFolders folders(arguments.output_dir);
    FileBatch batch;
    for (size_t i = 0; i < stems.size(); ++i) {
      const auto path = std::filesystem::path(arguments.output_dir) / (stems[i] + ".npy");
      batch.add_npy(path, outputs.tensors[i]);
      rows.push_back({outputs.names[i], type_text(outputs.tensors[i]), path});
    }
    if (trace) batch.add_text(arguments.trace, trace->json());
    batch.commit();
  });
  print_table("<<<", std::move(rows));
}

}  // namespace

void add_run_command(const Command& program) {
  const auto arguments = std::make_shared<RunArguments>();
  const Command command =
      program.subcommand("run", "Run a model once, and write its outputs as .npy files");
  add_model_options(command, Takes::kOnnxOrPackage, arguments->model);
  add_input_options(command, arguments->inputs);
  command.option("--output-dir", "DIR", "Where to write (default: here)",
                 into(arguments->output_dir));
  command.option("--trace", "FILE", "Write each layer's time as a Chrome trace",
                 into(arguments->trace));
  command.examples({"run model.kiln --input cat.jpg",
                    "run model.kiln --input ids=ids.npy --input mask=mask.npy"});
  command.on_run([arguments] { run_command(*arguments); });
}

}  // namespace kiln::tool
