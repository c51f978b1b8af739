#include "model.h"

#include <fmt/core.h>

#include "commands.h"
#include "kiln/error.h"

namespace kiln::tool {
namespace {

/// Names and paths can both contain '=', so the longest name that fits is the one meant.
const Anchor* assigned_input(const std::string& assignment, const Package& package) {
  const Anchor* best = nullptr;
  for (const Anchor& input : package.inputs()) {
    if (assignment.starts_with(input.name + '=') &&
        (!best || input.name.size() > best->name.size())) {
      best = &input;
    }
  }
  return best;
}

Datum to_datum(const Anchor& input, std::vector<Tensor> tensors) {
  if (input.kind == Kind::kTensor) {
    if (tensors.size() > 1) throw Error(fmt::format("input '{}' is given twice", input.name));
    return std::move(tensors[0]);
  }
  try {
    return {input.kind, std::move(tensors)};
  } catch (const Error& error) {
    throw Error(fmt::format("input '{}': {}", input.name, error.what()));
  }
}

}  // namespace

bool is_package(const ModelArguments& model) {
  const std::filesystem::path first = model.files[0];
  return model.files.size() > 1 || first.extension() == ".kiln" || Package::is_package_file(first);
}

const std::string& onnx_file(const ModelArguments& model) {
  if (Package::is_package_file(model.files[0])) {
    throw Error(model.files[0] + ": it is a compiled package, and an ONNX model is needed");
  }
  return model.files[0];
}

CompileOptions compile_options(const ModelArguments& model) {
  CompileOptions options = model.options;
  for (const auto& [name, file] : model.frozen_files)
    options.frozen_inputs[name] = read_tensor(file);
  return options;
}

Package open_model(const ModelArguments& model) {
  if (!is_package(model)) return compile(model.files[0], compile_options(model));
  Package package =
      Package::load(std::vector<std::filesystem::path>(model.files.begin(), model.files.end()));
  const CompileOptions& options = model.options;
  if (model.backend_given || !model.frozen_files.empty() || !options.dims.empty() ||
      !options.input_shapes.empty() || options.favor_size) {
    throw Error(model.files[0] + ": it is compiled already, so options for compiling do not apply");
  }
  return package;
}

NamedData read_inputs(const InputArguments& arguments, const Package& package) {
  NamedData inputs;
  std::map<const Anchor*, std::vector<Tensor>> tensors;
  for (const std::string& assignment : arguments.assignments) {
    if (const Anchor* input = assigned_input(assignment, package)) {
      const std::string file = assignment.substr(input->name.size() + 1);
      tensors[input].push_back(read_input(file, *input, arguments.image));
    } else {
      inputs[assignment.substr(0, assignment.find('='))] = Tensor();
    }
  }
  for (auto& [input, items] : tensors) inputs[input->name] = to_datum(*input, std::move(items));
  return inputs;
}

void compile_command(const ModelArguments& model, const std::string& output) {
  const std::string& file = onnx_file(model);
  std::error_code absent;
  if (std::filesystem::equivalent(file, output, absent)) {
    throw Error(output + ": the package would overwrite the model");
  }
  compile(file, compile_options(model)).save(output);
}

}  // namespace kiln::tool
