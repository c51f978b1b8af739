#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "commands.h"
#include "compile/declared_inputs.h"
#include "compile/model.h"
#include "kiln/profiler.h"
#include "profile/dataset.h"
#include "support/errors.h"
#include "support/outputs.h"
#include "support/process.h"
#include "support/progress.h"

namespace kiln::tool {
namespace {

struct ProfileArguments {
  ModelArguments model;
  DataArguments data;
  std::string output;
  int bins = ProfileOptions().bins;
  DeclaredInputs declared;
};

Profile stream(Profiler& profiler, const DataSet& data) {
  ProgressBar bar("Profiling");
  bar.show(0, data.size());
  for (int64_t index = 0; index < data.size(); ++index) {
    const NamedData inputs = data.read(index);
    with_prefix(data.files_text(index), [&] { profiler.add(inputs); });
    bar.show(index + 1, data.size());
  }
  return profiler.profile();
}

void profile_command(const ProfileArguments& arguments) {
  const std::string& file = onnx_file(arguments.model);
  check_output(arguments.output, files_read(file, arguments.data));
  Profiler profiler(file, {.compile = compile_options(arguments.model),
                           .threads = arguments.data.threads,
                           .bins = arguments.bins});
  const DataSet data = with_prefix(file, [&] {
    arguments.declared.check(profiler.inputs());
    return DataSet(arguments.data, profiler.inputs());
  });
  check_output(arguments.output, {});
  const Profile profile = stream(profiler, data);
  while_writing([&] { profile.save(arguments.output); });
  fmt::print("Profiled {} tensors over {} runs.\n", profile.tensors.size(), profile.runs);
}

}  // namespace

void add_profile_command(const Command& program) {
  const auto arguments = std::make_shared<ProfileArguments>();
  const Command command =
      program.subcommand("profile", "Record each tensor's values over a data set, for quantizing");
  add_model_options(command, Takes::kOnnxToRead, arguments->model);
  add_data_options(command, arguments->data);
  command.option("-o,--output", "FILE", "The profile to write", into(arguments->output)).required();
  command.option("--bins", "N", "Of each histogram (default: 1024)",
                 into(arguments->bins, 1, 1 << 16));
  arguments->declared.add_option(command, arguments->model.options);
  // Every backend would give the same profile, so Glow's choice of one changes nothing.
  command.option("--backend", "", "", [](const std::string& /*name*/) {}).hidden();
  command.examples({"profile model.onnx --input-dataset x,image,dir,photos -o profile.yaml"});
  command.on_run([arguments] { profile_command(*arguments); });
}

}  // namespace kiln::tool
