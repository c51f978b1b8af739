#include "compiler/compile.h"

#include <algorithm>

#include "compiler/differentiate.h"
#include "compiler/partitioned.h"
#include "compiler/pipeline.h"
#include "compiler/quantization.h"
#include "kiln/profile.h"
#include "passes/fold.h"

namespace kiln {
namespace {

void check_replaceable(const onnx::ImportedModel& model, const CompileOptions& options) {
  for (const std::string& name : options.replaceable) {
    if (std::ranges::count(model.weights, name, &onnx::Weight::name) > 0) continue;
    fail("the model has no initializer '{}' to make replaceable", name);
  }
}

void check_profile(const onnx::ImportedModel& model, const Profile* profile) {
  if (!profile || profile->model == model.fingerprint) return;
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

}  // namespace

onnx::ImportOptions import_options(const CompileOptions& options) {
  return {.dims = options.dims,
          .input_shapes = options.input_shapes,
          .frozen_inputs = options.frozen_inputs,
          .replaceable = {options.replaceable, options.all_replaceable},
          .for_profile = options.quantize.profile != nullptr,
          .plugins = options.plugins};
}

onnx::ImportedModel import_model(const ModelSource& source, const onnx::ImportOptions& options) {
  const auto* file = std::get_if<std::filesystem::path>(&source);
  return file ? onnx::import_file(*file, options, fold_small)
              : onnx::import_bytes(std::get<Bytes>(source), options, fold_small);
}

onnx::ImportedModel read_float_model(const ModelSource& source, const CompileOptions& options) {
  onnx::ImportedModel model =
      import_model(source, with_variables(import_options(options), options));
  check_replaceable(model, options);
  differentiate(model, options);
  check_profile(model, options.quantize.profile.get());
  return model;
}

onnx::ImportedModel read_model(const ModelSource& source, const CompileOptions& options) {
  onnx::ImportedModel model = read_float_model(source, options);
  quantize_model(model, options);
  return model;
}

Package compile(const ModelSource& model, const CompileOptions& options) {
  if (options.repeats < 1) fail("repeats is {}, and must be at least 1", options.repeats);
  return with_model_context(model, [&] {
    PackageContents contents = compile_for_devices(read_model(model, options), options);
    set_repeats(contents, options.repeats);
    return make_package(std::move(contents));
  });
}

std::map<std::string, Tensor> read_weights(const std::filesystem::path& model) {
  return with_context([&] { return model.string(); }, [&] { return onnx::read_weights(model); });
}

}  // namespace kiln
