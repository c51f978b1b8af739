#include "arrays.h"
#include "common.h"
#include "kiln/compiler.h"
#include "kiln/device_manager.h"
#include "kiln/model_info.h"

namespace kiln::python {
namespace {

void set_shapes(CompileOptions& options, const nb::dict& dims, const nb::dict& input_shapes,
                const nb::dict& frozen_inputs) {
  for (const auto [name, size] : dims) options.dims[to_string(name)] = nb::cast<int64_t>(size);
  for (const auto [name, sizes] : input_shapes) {
    std::vector<int64_t>& shape = options.input_shapes[to_string(name)];
    for (const nb::handle size : sizes) {
      shape.push_back(size.is_none() ? Axis::kDynamic : nb::cast<int64_t>(size));
    }
  }
  for (const auto [key, value] : frozen_inputs) {
    const std::string name = to_string(key);
    options.frozen_inputs[name] = to_owned_tensor("frozen input '" + name + "'", value);
  }
}

void set_compute_type(CompileOptions& options, nb::handle name) {
  for (const DType dtype : {DType::kFloat32, DType::kBfloat16}) {
    if (to_string(name) != dtype_name(dtype)) continue;
    options.compute_type = dtype;
    return;
  }
  throw Error("the compute type must be float32 or bfloat16, not '" + to_string(name) + "'");
}

Package compile_model(nb::handle model, const CompileOptions& options) {
  const ModelSource source = to_model(model);
  return without_gil([&] { return compile(source, options); });
}

nb::list to_tuples(const std::vector<DeclaredValue>& values) {
  nb::list tuples;
  for (const DeclaredValue& value : values) {
    nb::list shape;
    for (const Axis& axis : value.shape.value_or(std::vector<Axis>())) {
      if (axis.size != Axis::kDynamic) {
        shape.append(axis.size);
      } else {
        shape.append(axis.name.empty() ? nb::none() : nb::object(to_str(axis.name)));
      }
    }
    tuples.append(nb::make_tuple(to_str(value.name), to_str(value.type),
                                 value.shape ? nb::object(shape) : nb::none(), value.has_default));
  }
  return tuples;
}

nb::tuple describe_model(nb::handle model) {
  const ModelSource source = to_model(model);
  const ModelInfo info = without_gil([&] { return read_model_info(source); });
  nb::list operators;
  for (const std::string& name : info.operators) operators.append(to_str(name));
  return nb::make_tuple(to_dict(info.metadata), to_tuples(info.inputs), to_tuples(info.outputs),
                        operators);
}

nb::list host_backends() {
  nb::list names;
  for (const BackendInfo& backend : backends()) {
    if (backend.is_host) names.append(to_str(backend.name));
  }
  return names;
}

nb::dict read_model_weights(nb::handle model) {
  const Path path = to_path(model);
  nb::dict weights;
  for (const auto& [name, value] : without_gil([&] { return read_weights(path); })) {
    weights[to_str(name)] = to_array(value);
  }
  return weights;
}

}  // namespace

void bind_compile(nb::module_& module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init())
      .def("set_backend",
           [](CompileOptions& self, nb::handle name) { self.backend = to_string(name); })
      .def("set_compute_type", &set_compute_type)
      .def("set_shapes", &set_shapes)
      .def("set_initializer",
           [](CompileOptions& self, nb::handle key, nb::handle value) {
             const std::string name = to_string(key);
             self.initializers[name] = to_owned_tensor("initializer '" + name + "'", value);
           })
      .def("set_padding_mask",
           [](CompileOptions& self, nb::handle name) { self.padding_mask = to_string(name); })
      .def("set_seed", [](CompileOptions& self, int64_t seed) { self.seed = seed; })
      .def("add_replaceable",
           [](CompileOptions& self, nb::handle name) { self.replaceable.insert(to_string(name)); })
      .def(
          "set_plugins",
          [](CompileOptions& self, nb::handle libraries) { self.plugins = to_paths(libraries); },
          nb::arg().none())
      .def("load_devices", [](CompileOptions& self,
                              nb::handle file) { self.devices = DeviceFile::load(to_path(file)); })
      .def("parse_devices",
           [](CompileOptions& self, nb::handle yaml) {
             self.devices = DeviceFile::parse(to_string(yaml));
           })
      .def("set_max_dim", [](CompileOptions& self, nb::handle name,
                             int64_t size) { self.max_dims[to_string(name)] = size; })
      .def_rw("jobs", &CompileOptions::jobs)
      .def_rw("all_replaceable", &CompileOptions::all_replaceable)
      .def_rw("favor_size", &CompileOptions::favor_size)
      .def_rw("ignore_axis_names", &CompileOptions::ignore_axis_names)
      .def_rw("for_generation", &CompileOptions::for_generation)
      .def_rw("repeats", &CompileOptions::repeats);

  nb::class_<ModelSnapshot>(module, "ModelSnapshot")
      .def("__init__", [](ModelSnapshot* self, nb::handle file) {
        const Path path = to_path(file);
        new (self) ModelSnapshot(without_gil([&] { return ModelSnapshot(path); }));
      });

  module.def("compile", &compile_model);
  module.def("read_model_info", &describe_model);
  module.def("host_backends", &host_backends);
  module.def("read_weights", &read_model_weights, "model"_a);
}

}  // namespace kiln::python
