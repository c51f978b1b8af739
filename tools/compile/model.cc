#include "compile/model.h"

#include <memory>

#include "compile/gradients.h"
#include "compile/quantize_options.h"
#include "kiln/device_manager.h"
#include "kiln/io.h"
#include "support/choices.h"
#include "support/errors.h"
#include "support/partition.h"

namespace kiln::tool {
namespace {

std::vector<int64_t> parse_shape(const std::string& text) {
  std::vector<int64_t> shape;
  for (const std::string& size : split(text, ',')) {
    shape.push_back(size == "?" || size == "-1" ? Axis::kDynamic : parse_integer(size));
  }
  return shape;
}

void add_shape_options(const Command& command, ModelArguments& model) {
  const auto fix = [&](const std::string& text) {
    const auto [axis, size] = split_assignment(text, true);
    assign_once(model.options.dims, axis, parse_integer(size));
  };
  command.option("--dim", "NAME=N", "The size of a dynamic axis", fix).repeated();

  const auto shape = [&](const std::string& text) {
    const auto [input, sizes] = split_assignment(text, true);
    assign_once(model.options.input_shapes, input, parse_shape(sizes));
  };
  command
      .option("--shape", "NAME=N,?,N", "The shape of an input that has none; ? is any size", shape)
      .repeated();

  command.flag("--ignore-axis-names", "Let axes that have one name differ in size",
               sets(model.options.ignore_axis_names));

  const auto files = std::make_shared<std::map<std::string, std::string>>();
  const auto freeze = [files](const std::string& text) {
    const auto [input, file] = split_assignment(text, false);
    assign_once(*files, input, file);
  };
  command.option("--freeze", "NAME=FILE", "Make an input a constant, from .npy or .pb", freeze)
      .repeated();
  model.deferred.emplace_back([files](CompileOptions& options) {
    for (const auto& [name, file] : *files) options.frozen_inputs[name] = read_tensor(file);
  });
}

void add_package_options(const Command& command, CompileOptions& options) {
  Choices<std::string> choices;
  std::string names;
  for (const BackendInfo& backend : backends()) {
    choices.emplace_back(backend.name, backend.name);
    names += (names.empty() ? "" : ", ") + backend.name;
  }
  command.option("--backend", "NAME", "One of " + names + "; the default is " + options.backend,
                 into_choice(options.backend, choices));
  command.option(
      "--compute-type", "TYPE", "What layers multiply in: float32 (the default) or bfloat16",
      into_choice<DType>(options.compute_type,
                         {{"float32", DType::kFloat32}, {"bfloat16", DType::kBfloat16}}));
  command.flag("--favor-size", "Store weights at their own size, and enlarge them as they load",
               sets(options.favor_size));
  command.option("--padding-mask", "INPUT", "Skip the positions at which this input is 0",
                 [&](const std::string& name) { options.padding_mask = name; });
  const auto replace = [&](const std::string& name) {
    if (name == "all") {
      options.all_replaceable = true;
    } else {
      options.replaceable.insert(name);
    }
  };
  command
      .option("--replaceable", "NAME|all", "Let a weight be replaced without recompiling", replace)
      .repeated();
  command.option("--repeats", "N", "How many steps a session takes for each call (default: 1)",
                 into(options.repeats, 1, INT32_MAX));
}

}  // namespace

void add_model_options(const Command& command, Takes takes, ModelArguments& model) {
  const bool is_onnx = takes != Takes::kOnnxOrPackage;
  const Option files =
      command.option("MODEL", "",
                     is_onnx ? "An ONNX file, or a model's folder"
                             : "An ONNX file, a model's folder, or the files of a package",
                     [&](const std::string& file) { model.files.push_back(file); });
  files.required();
  if (!is_onnx) files.repeated();

  command
      .option("--plugin", "LIB", "A shared library that adds operators",
              [&](const std::string& library) { model.options.plugins.emplace_back(library); })
      .repeated();

  const Command compiling = command.noting([&](const auto& names) { model.given.insert(names); });
  add_shape_options(compiling.group("Sizes"), model);
  if (takes == Takes::kOnnxToRead) return;
  add_package_options(compiling.group("Compiling"), model.options);
  add_quantize_options(compiling.group("Quantization"), model);
  add_partition_options(compiling.group("Several devices"), model);
  add_gradient_options(compiling.group("Gradients and training"), model);
}

bool is_package(const ModelArguments& model) {
  const std::filesystem::path first = model.files[0];
  return model.files.size() > 1 || first.extension() == ".kiln" || Package::is_package_file(first);
}

const std::string& onnx_file(const ModelArguments& model) {
  if (Package::is_package_file(model.files[0])) {
    fail("{}: it is a compiled package, and an ONNX model is needed", model.files[0]);
  }
  return model.files[0];
}

CompileOptions compile_options(const ModelArguments& model) {
  CompileOptions options = model.options;
  for (const auto& complete : model.deferred) complete(options);
  return options;
}

std::string package_name(const std::filesystem::path& model) {
  // A folder's name may end in a slash, and a dot in it begins no extension.
  if (std::error_code ignored; !is_directory(model, ignored))
    return model.filename().replace_extension(".kiln");
  return canonical(model).filename().string() + ".kiln";
}

Package open_model(const ModelArguments& model, bool for_generation) {
  if (!is_package(model)) {
    CompileOptions options = compile_options(model);
    options.for_generation = for_generation;
    return compile(model.files[0], options);
  }
  Package package =
      Package::load(std::vector<std::filesystem::path>(model.files.begin(), model.files.end()));
  if (!model.given.empty()) {
    fail("{}: it is compiled already, so {} does not apply", model.files[0], *model.given.begin());
  }
  return package;
}

}  // namespace kiln::tool
