#include "kiln/quantize.h"

#include "kiln/profile.h"
#include "members.h"

namespace kiln::python {
namespace {

void set_quantize(CompileOptions& compile, nb::handle source, nb::handle profile) {
  QuantizeOptions& options = compile.quantize;
  if (!profile.is_none()) options.profile = std::make_shared<Profile>(nb::cast<Profile>(profile));
  const Members members(source, "the quantization option");
  members.read("activations", options.activations, {"auto", "static", "dynamic"});
  members.read("schema", options.schema,
               {"asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"});
  members.read("precision", options.precision);
  members.read("bias_precision", options.bias_precision);
  members.read("per_channel", options.per_channel);
  members.read("calibration", options.calibration, {"min_max", "kl", "percentile", "least_error"});
  members.read("percentile", options.percentile);
  members.read("correct_bias", options.correct_bias);
  members.read("weights", options.weights);
  members.read("block_size", options.block_size);
  members.read("tables", options.tables);
  members.read("float_kinds", options.float_kinds);
  members.read("float_layers", options.float_layers);
  members.read("assert_all_quantized", options.assert_all_quantized);
}

nb::list list_layers(nb::handle model, const CompileOptions& options) {
  const ModelSource source = to_model(model);
  nb::list layers;
  for (const auto& layer : without_gil([&] { return quantizable_layers(source, options); })) {
    layers.append(nb::make_tuple(to_str(layer.name), to_str(layer.kind), layer.weight_count,
                                 to_str(layer.reason)));
  }
  return layers;
}

}  // namespace

void bind_quantize(nb::module_& module) {
  module.def("set_quantize", &set_quantize, "options"_a, "quantize"_a, "profile"_a.none());
  module.def("quantizable_layers", &list_layers);
}

}  // namespace kiln::python
