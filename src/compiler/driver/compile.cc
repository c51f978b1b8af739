#include "compiler/driver/compile.h"

#include <algorithm>

#include "compiler/backends/builtin.h"
#include "compiler/driver/decoder.h"
#include "compiler/driver/differentiate.h"
#include "compiler/driver/host_compiler.h"
#include "compiler/driver/partitioned.h"
#include "compiler/driver/pipeline.h"
#include "compiler/driver/quantization.h"
#include "compiler/frontend/onnx/import.h"
#include "compiler/frontend/onnx/model_info.h"
#include "compiler/padding/remove_padding.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/hoist_slices.h"
#include "compiler/passes/mixed_axes.h"
#include "compiler/passes/recognize.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/widen.h"
#include "kiln/profile.h"

namespace kiln {
namespace {

void check_replaceable(const frontend::ImportedModel& model, const CompileOptions& options) {
  for (const std::string& name : options.replaceable) {
    if (std::ranges::count(model.weights, name, &frontend::Weight::name) > 0) continue;
    fail("the model has no initializer '{}' to make replaceable", name);
  }
}

void check_profile(const frontend::ImportedModel& model, const Profile* profile) {
  if (!profile || profile->model.empty() || profile->model == model.fingerprint) return;
  fail(
      "the profile is for another model, whose nodes or weights differ (its fingerprint is {}, and "
      "this one's is {}); make a new one with `kiln profile`",
      profile->model, model.fingerprint);
}

void set_repeats(PackageContents& contents, int repeats) {
  for (Anchor& anchor : contents.anchors) {
    if (anchor.programs[0] == contents.main_program()) anchor.repeats = repeats;
  }
}

void mark_mixed_axes(PackageContents& contents, const ByInputAxis& mixed) {
  for (const int input : contents.programs[contents.main_program()].inputs) {
    Anchor& anchor = contents.anchors[input];
    for (size_t axis = 0; axis < anchor.shape.size(); ++axis) {
      const auto found = mixed.find({anchor.name, axis});
      if (found != mixed.end()) anchor.shape[axis].mixed_by = found->second;
    }
  }
}

std::optional<generation::ModelFolder> folder_of(const ModelSource& model) {
  const auto* path = std::get_if<std::filesystem::path>(&model);
  if (std::error_code ignored; !path || !is_directory(*path, ignored)) return std::nullopt;
  return generation::ModelFolder(*path);
}

std::filesystem::path main_file(const std::filesystem::path& path) {
  const std::optional<generation::ModelFolder> folder = folder_of(path);
  return folder ? folder->main : path;
}

PackageContents compile_main(const ModelSource& model, const CompileOptions& options) {
  const frontend::ImportedModel imported = read_model(model, options);
  const ByInputAxis mixed = find_mixed_axes(*imported.graph, imported.fixed_axes);
  const std::vector<std::string> masked = skip_padding(*imported.graph, options);
  PackageContents contents = compile_for_devices(imported, options);
  for (const int input : contents.programs[contents.main_program()].inputs) {
    Anchor& anchor = contents.anchors[input];
    anchor.is_padded = std::ranges::count(masked, anchor.name) > 0;
    anchor.is_padding_mask = anchor.name == options.padding_mask;
  }
  mark_mixed_axes(contents, mixed);
  set_repeats(contents, options.repeats);
  contents.model = imported.metadata;
  return contents;
}

}  // namespace

ModelSnapshot::ModelSnapshot(const std::filesystem::path& file)
    : path_(file),
      files_(with_context([&] { return file.string(); },
                          [&] {
                            return std::make_shared<const frontend::onnx::ModelFiles>(
                                frontend::onnx::ModelFiles::snapshot(main_file(file)));
                          })) {}

ModelInfo read_model_info(const ModelSource& model) {
  return with_model_context(model, [&] {
    const auto info_of = [](Bytes bytes) {
      return frontend::onnx::info_of(frontend::onnx::read_model_file(bytes));
    };
    if (const auto* bytes = std::get_if<Bytes>(&model)) return info_of(*bytes);
    const auto* file = std::get_if<std::filesystem::path>(&model);
    return info_of(
        (file ? MappedFile::open(main_file(*file)) : files_of(std::get<ModelSnapshot>(model)).model)
            ->bytes());
  });
}

frontend::ImportOptions import_options(const CompileOptions& options) {
  return {
      .dims = options.dims,
      .input_shapes = options.input_shapes,
      .frozen_inputs = options.frozen_inputs,
      .replaceable = {options.replaceable, options.all_replaceable},
      .for_profile = options.quantize.profile != nullptr,
      .takes_fingerprint = !options.quantize.profile || !options.quantize.profile->model.empty(),
      .plugins = options.plugins,
      .initializers = options.initializers,
      .seed = options.seed,
      .ignore_axis_names = options.ignore_axis_names,
      // Gradients, GPUs and the partitioner's cuts do not reach into an If.
      .branches_on_sizes = !options.gradients && !options.training && !options.devices &&
                           compiler_registry().at(options.backend).is_host()};
}

frontend::ImportedModel import_model(const ModelSource& source,
                                     const frontend::ImportOptions& options) {
  if (const auto* bytes = std::get_if<Bytes>(&source)) {
    return frontend::onnx::import_bytes(*bytes, options, fold_small);
  }
  const auto* file = std::get_if<std::filesystem::path>(&source);
  return frontend::onnx::import_files(file ? frontend::onnx::ModelFiles::open(main_file(*file))
                                           : files_of(std::get<ModelSnapshot>(source)),
                                      options, fold_small);
}

frontend::ImportedModel read_float_model(const ModelSource& source, const CompileOptions& options) {
  frontend::ImportedModel model =
      import_model(source, with_variables(import_options(options), options));
  check_replaceable(model, options);
  differentiate(model, options);
  check_profile(model, options.quantize.profile.get());
  check_float_layers(model, options);
  return model;
}

frontend::ImportedModel read_model(const ModelSource& source, const CompileOptions& options) {
  frontend::ImportedModel model = read_float_model(source, options);
  reduce_precision(model, options);
  return model;
}

std::vector<std::string> skip_padding(Graph& graph, const CompileOptions& options) {
  if (!options.padding_mask) return {};
  if (options.gradients || options.training || options.devices)
    fail("a package with gradients, or for several devices, cannot have a padding mask");
  const Values masked = padding::masked_inputs(graph, *options.padding_mask);
  widen_half_floats(graph);
  prepare(graph);
  simplify(graph);
  share_heads(graph);
  hoist_slices(graph);
  padding::remove_padding(graph, masked, host_compiler(options));
  std::vector<std::string> names;
  for (const Value input : masked) names.push_back(input.name());
  return names;
}

Package compile(const ModelSource& model, const CompileOptions& options) {
  if (options.repeats < 1) fail("repeats is {}, and must be at least 1", options.repeats);
  return with_model_context(model, [&] {
    const std::optional<generation::ModelFolder> folder = folder_of(model);
    const ModelSource main = folder ? folder->main : model;
    PackageContents contents = compile_main(main, options);
    contents.decoder = compile_decoder(main, folder ? &*folder : nullptr, options, contents);
    if (folder) contents.files = folder->files;
    return make_package(std::move(contents));
  });
}

std::map<std::string, Tensor> read_weights(const std::filesystem::path& model) {
  return with_context([&] { return model.string(); },
                      [&] { return frontend::onnx::read_weights(main_file(model)); });
}

}  // namespace kiln
