#include "compile/quantize_options.h"

#include <memory>

#include "kiln/profile.h"
#include "support/choices.h"

namespace kiln::tool {
namespace {

void add_integer_options(const Command& command, QuantizeOptions& options) {
  command.option(
      "--activations", "MODE", "auto (the default), static, or dynamic: row by row",
      into_choice<Activations>(options.activations, {{"auto", Activations::kAuto},
                                                     {"static", Activations::kStatic},
                                                     {"dynamic", Activations::kDynamic}}));
  command.option(
      "--schema", "NAME",
      "asymmetric (the default), symmetric, symmetric-with-uint8 or symmetric-with-power2-scale",
      into_choice<Schema>(options.schema,
                          {{"asymmetric", Schema::kAsymmetric},
                           {"symmetric", Schema::kSymmetric},
                           {"symmetric-with-uint8", Schema::kSymmetricWithUint8},
                           {"symmetric-with-power2-scale", Schema::kSymmetricWithPower2Scale}}));
  command.option(
      "--precision", "TYPE", "int8 (the default) or int16",
      into_choice<DType>(options.precision, {{"int8", DType::kInt8}, {"int16", DType::kInt16}}));
  command.option("--bias-precision", "TYPE", "int32 (the default), int16 or int8",
                 into_choice<DType>(
                     options.bias_precision,
                     {{"int32", DType::kInt32}, {"int16", DType::kInt16}, {"int8", DType::kInt8}}));
  command.option(
      "--calibration", "METHOD", "least-error (the default), min-max, kl or percentile",
      into_choice<Calibration>(options.calibration, {{"least-error", Calibration::kLeastError},
                                                     {"min-max", Calibration::kMinMax},
                                                     {"kl", Calibration::kKl},
                                                     {"percentile", Calibration::kPercentile}}));
  command.option(
      "--percentile", "P", "For --calibration percentile (default: 99.99)",
      [&](const std::string& text) { options.percentile = parse_number(text, 50, 100); });
  command.flag("--per-tensor", "Give a layer's weights one scale, not one for each channel",
               [&] { options.per_channel = false; });
  command.flag("--no-bias-correction", "Leave biases as they are",
               [&] { options.correct_bias = false; });
}

void add_storage_options(const Command& command, QuantizeOptions& options) {
  command.option("--weight-type", "TYPE",
                 "Store the weights of float layers as float16, bfloat16, int8 or int4",
                 into_choice<DType>(options.weights, {{"float16", DType::kFloat16},
                                                      {"bfloat16", DType::kBfloat16},
                                                      {"int8", DType::kInt8},
                                                      {"int4", DType::kInt4}}));
  command.option(
      "--block-size", "N", "How many int4 weights share a scale (default: 32)",
      [&](const std::string& text) { options.block_size = parse_integer(text, 1, 1 << 20); });
  command.option(
      "--table-type", "TYPE", "Store embedding tables as uint8 or uint4, row by row",
      into_choice<DType>(options.tables, {{"uint8", DType::kUint8}, {"uint4", DType::kUint4}}));
}

void add_exemptions(const Command& command, QuantizeOptions& options) {
  const auto add_kinds = [&](const std::string& text) {
    for (const std::string& kind : split(text, ',')) options.float_kinds.push_back(kind);
  };
  command.option("--float-kinds", "KIND,...", "Operators to keep in float32", add_kinds).repeated();
  const auto add_layer = [&](const std::string& name) { options.float_layers.push_back(name); };
  command.option("--float-layer", "NAME", "A layer to keep in float32", add_layer).repeated();
  command.flag("--assert-all-quantized", "Fail if any other layer with weights stays in float",
               sets(options.assert_all_quantized));
}

}  // namespace

void add_quantize_options(const Command& command, ModelArguments& model) {
  const auto file = std::make_shared<std::optional<std::string>>();
  command.option("--profile", "FILE", "Quantize, with a profile from `kiln profile`",
                 [file](const std::string& text) { *file = text; });
  model.deferred.emplace_back([file](CompileOptions& options) {
    if (*file) options.quantize.profile = std::make_shared<const Profile>(Profile::load(**file));
  });
  add_integer_options(command, model.options.quantize);
  add_storage_options(command, model.options.quantize);
  add_exemptions(command, model.options.quantize);
}

}  // namespace kiln::tool
