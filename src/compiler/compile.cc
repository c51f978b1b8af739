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

onnx::ImportOptions import_options(const CompileOptions& options) {
  return {.dims = options.dims,
          .input_shapes = options.input_shapes,
          .frozen_inputs = options.frozen_inputs,
          .replaceable = {options.replaceable, options.all_replaceable},
          .for_profile = options.quantize.profile != nullptr,
          .plugins = options.plugins};
}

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

ModelSource model_in_file(const std::filesystem::path& file) {
  return [&file](const auto& options) { return onnx::import_file(file, options, fold_small); };
}

ModelSource model_in_bytes(Bytes bytes) {
  return [bytes](const auto& options) { return onnx::import_bytes(bytes, options, fold_small); };
}

onnx::ImportedModel read_float_model(const ModelSource& source, const CompileOptions& options) {
  onnx::ImportedModel model = source(with_variables(import_options(options), options));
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

Package compile(const ModelSource& source, const CompileOptions& options) {
  if (options.repeats < 1) fail("repeats is {}, and must be at least 1", options.repeats);
  const onnx::ImportedModel model = read_model(source, options);
  PackageContents contents = compile_for_devices(model, options);
  set_repeats(contents, options.repeats);
  return Package(std::make_shared<const PackageContents>(std::move(contents)));
}

Package compile(const std::filesystem::path& model, const CompileOptions& options) {
  return with_context([&] { return model.string(); },
                      [&] { return compile(model_in_file(model), options); });
}

Package compile_bytes(std::span<const std::byte> model, const CompileOptions& options) {
  return compile(model_in_bytes(model), options);
}

std::map<std::string, Tensor> read_weights(const std::filesystem::path& model) {
  return with_context([&] { return model.string(); }, [&] { return onnx::read_weights(model); });
}

}  // namespace kiln
