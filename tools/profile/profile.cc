#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "commands.h"
#include "compile/model.h"
#include "kiln/profiler.h"
#include "profile/dataset.h"
#include "support/choices.h"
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
  /// What Glow's -model-input says that the model's inputs are.
  std::map<std::string, std::optional<DType>> declared;
};

/// NAME, NAME,TYPE,[N,N] or NAME,QTYPE,SCALE,OFFSET,[N,N].
void declare_input(const std::string& text, ProfileArguments& arguments) {
  const size_t bracket = text.rfind(",[");
  if (bracket == std::string::npos) {
    assign_once(arguments.declared, text, {});
    return;
  }
  const std::vector<std::string> fields = split(text.substr(0, bracket), ',');
  if (!text.ends_with(']') || (fields.size() != 2 && fields.size() != 4)) {
    throw UsageError("'" + text + "' is not NAME or NAME,TYPE,[N,N]");
  }
  const Choices<DType> types = {
      {"float", DType::kFloat32}, {"float16", DType::kFloat16}, {"bfloat16", DType::kBfloat16},
      {"int32", DType::kInt32},   {"int64", DType::kInt64},     {"bool", DType::kBool},
      {"int8q", DType::kInt8},    {"int16q", DType::kInt16},    {"int32q", DType::kInt32}};
  assign_once(arguments.declared, fields[0], std::optional(choose(fields[1], types)));
  std::vector<int64_t> shape;
  for (std::string size : split(text.substr(bracket + 2, text.size() - bracket - 3), ',')) {
    std::erase(size, ' ');
    shape.push_back(parse_integer(size));
  }
  assign_once(arguments.model.options.input_shapes, fields[0], shape);
}

void check_declared(const ProfileArguments& arguments, const std::vector<Anchor>& inputs) {
  for (const auto& [name, dtype] : arguments.declared) {
    const auto input = std::ranges::find(inputs, name, &Anchor::name);
    if (input == inputs.end()) fail("the model has no input '{}'", name);
    if (!dtype || dtype == input->dtype) continue;
    fail("input '{}' is {}, but -model-input says {}", name, dtype_name(input->dtype),
         dtype_name(*dtype));
  }
}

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
    check_declared(arguments, profiler.inputs());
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
  const auto declare = [arguments](const std::string& text) { declare_input(text, *arguments); };
  command.option("--model-input", "", "", declare).repeated().hidden();
  // Every backend would give the same profile, so Glow's choice of one changes nothing.
  command.option("--backend", "", "", [](const std::string& /*name*/) {}).hidden();
  command.examples({"profile model.onnx --input-dataset x,image,dir,photos -o profile.yaml"});
  command.on_run([arguments] { profile_command(*arguments); });
}

}  // namespace kiln::tool
