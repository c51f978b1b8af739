#include <fmt/core.h>

#include <cctype>
#include <set>

#include "commands.h"
#include "inputs.h"
#include "kiln/error.h"
#include "model.h"
#include "text.h"

namespace kiln::tool {
namespace {

using Path = std::filesystem::path;

/// Leaves room for a suffix within the 255 bytes that file systems allow.
constexpr size_t kMaxStem = 200;

struct OutputFile {
  std::string name;
  Tensor tensor;
  std::string stem;
};

/// A sequence NAME gives NAME.0, NAME.1..., and a map gives NAME.keys and NAME.values.
std::vector<OutputFile> list_files(const std::vector<Anchor>& anchors,
                                   const std::vector<Datum>& outputs) {
  std::vector<OutputFile> files;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = anchors[i].name;
    const Datum& output = outputs[i];
    if (output.kind() == Kind::kTensor) files.push_back({name, output.tensor()});
    for (size_t item = 0; item < output.items().size(); ++item) {
      const std::string part = output.kind() == Kind::kSequence ? std::to_string(item)
                               : item == 0                      ? "keys"
                                                                : "values";
      files.push_back({name + '.' + part, output.items()[item]});
    }
  }
  return files;
}

/// Has no slash, and is neither hidden nor like an option.
std::string safe_stem(std::string_view name) {
  std::string stem;
  for (const char c : name.substr(0, kMaxStem)) {
    const bool is_safe =
        std::isalnum(static_cast<unsigned char>(c)) || (!stem.empty() && (c == '.' || c == '-'));
    stem += is_safe ? c : '_';
  }
  return stem.empty() ? "_" : stem;
}

/// Names that are safe as they are get first choice. Some file systems ignore case.
void assign_stems(std::vector<OutputFile>& files) {
  std::set<std::string> taken;
  const auto claim = [&](OutputFile& file, const std::string& stem) {
    std::string folded = stem;
    for (char& c : folded) c = static_cast<char>(std::tolower(c));
    if (taken.insert(folded).second) file.stem = stem;
  };
  for (OutputFile& file : files) {
    if (safe_stem(file.name) == file.name) claim(file, file.name);
  }
  for (OutputFile& file : files) {
    const std::string stem = safe_stem(file.name);
    for (int number = 1; file.stem.empty(); ++number) {
      claim(file, number == 1 ? stem : fmt::format("{}_{}", stem, number));
    }
  }
}

/// Makes a folder and its parents, and at the end removes those of them that are still empty.
class NewFolders {
 public:
  explicit NewFolders(const Path& folder) {
    std::error_code error;
    for (Path path = folder; path.has_relative_path() && !exists(symlink_status(path, error));
         path = path.parent_path()) {
      made_.push_back(path);
    }
    create_directories(folder, error);
    if (error) {
      throw Error(fmt::format("cannot make the folder {}: {}", folder.string(), error.message()));
    }
  }
  ~NewFolders() {
    std::error_code not_empty;
    for (const Path& path : made_) remove(path, not_empty);
  }
  NewFolders(const NewFolders&) = delete;
  NewFolders& operator=(const NewFolders&) = delete;

 private:
  std::vector<Path> made_;
};

struct RunArguments {
  ModelArguments model;
  InputArguments inputs;
  std::string output_dir = ".";
  std::string trace;
};

void run_command(const RunArguments& arguments) {
  const Package package = open_model(arguments.model);
  const std::optional<Trace> trace =
      arguments.trace.empty() ? std::nullopt : std::optional(Trace());
  const Runner runner(package, {.threads = arguments.inputs.threads,
                                .trace = trace,
                                .plugins = arguments.model.options.plugins});
  const std::vector<Datum> inputs = runner.order_inputs(read_inputs(arguments.inputs, package));
  std::vector<OutputFile> files = list_files(package.outputs(), runner.run_in_order(inputs));
  assign_stems(files);

  const NewFolders folders(arguments.output_dir);
  FileBatch batch;
  std::vector<Row> rows;
  for (const OutputFile& file : files) {
    const Path path = Path(arguments.output_dir) / (file.stem + ".npy");
    batch.add_npy(path, file.tensor);
    rows.push_back({file.name, type_text(file.tensor), path});
  }
  if (trace) batch.add_text(arguments.trace, trace->json());
  batch.commit();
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
  command.on_run([arguments] { run_command(*arguments); });
}

}  // namespace kiln::tool
