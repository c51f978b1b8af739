#include "kiln/quantize.h"

#include <algorithm>

#include "common.h"
#include "kiln/compiler.h"
#include "kiln/profile.h"

namespace kiln::python {
namespace {

/// Reads the members of a `tensorkiln.QuantizeOptions`.
class Members {
 public:
  explicit Members(nb::handle options) : options_(options) {}

  /// `names` are in the order of the enum's values.
  template <class Enum>
  void read(const char* name, Enum& value, std::initializer_list<std::string_view> names) const {
    const std::string text = to_string(options_.attr(name));
    const auto* found = std::ranges::find(names, text);
    if (found == names.end()) {
      std::string list;
      for (const std::string_view choice : names) (list += list.empty() ? "" : ", ") += choice;
      refuse(name, "one of " + list);
    }
    value = static_cast<Enum>(found - names.begin());
  }

  void read(const char* name, DType& value) const {
    const std::optional<DType> dtype = dtype_from_name(to_string(options_.attr(name)));
    if (!dtype) refuse(name, "the name of an element type");
    value = *dtype;
  }

  void read(const char* name, std::optional<DType>& value) const {
    if (!options_.attr(name).is_none()) read(name, value.emplace());
  }

  void read(const char* name, bool& value) const {
    if (!nb::try_cast(options_.attr(name), value)) refuse(name, "True or False");
  }

  template <class Number>
  void read(const char* name, Number& value) const {
    if (!nb::try_cast(options_.attr(name), value)) {
      refuse(name, std::is_integral_v<Number> ? "an integer" : "a number");
    }
  }

  void read(const char* name, std::vector<std::string>& values) const {
    const nb::object given = options_.attr(name);
    if (nb::isinstance<nb::str>(given)) return values.push_back(to_string(given));
    for (const nb::handle item : given) values.push_back(to_string(item));
  }

 private:
  [[noreturn]] void refuse(const char* name, const std::string& wanted) const {
    throw Error("the quantization option '" + std::string(name) + "' must be " + wanted + ", not " +
                nb::repr(options_.attr(name)).c_str());
  }

  nb::handle options_;
};

void set_quantize(CompileOptions& compile, nb::handle source, nb::handle profile) {
  QuantizeOptions& options = compile.quantize;
  if (!profile.is_none()) options.profile = std::make_shared<Profile>(nb::cast<Profile>(profile));
  const Members members(source);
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
  const Path path = to_path(model);
  nb::list layers;
  for (const auto& layer : without_gil([&] { return quantizable_layers(path, options); })) {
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
