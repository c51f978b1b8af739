#include "kiln/profile.h"

#include <nanobind/stl/vector.h>

#include "common.h"
#include "data.h"
#include "kiln/profiler.h"

namespace kiln::python {
namespace {

void make_profiler(Profiler* self, nb::handle model, const CompileOptions& compile, int bins,
                   int threads) {
  const ModelSource source = to_model(model);
  const ProfileOptions options{.compile = compile, .threads = threads, .bins = bins};
  without_gil([&] { new (self) Profiler(source, options); });
}

void add_feeds(Profiler& profiler, nb::handle feeds) {
  Borrowed borrowed;
  const NamedData inputs = to_named_data(feeds, profiler.inputs(), borrowed);
  without_gil([&] { profiler.add(inputs); });
}

nb::dict tensors_of(const Profile& profile) {
  nb::dict tensors;
  for (const auto& [name, tensor] : profile.tensors) {
    tensors[to_str(name)] = nb::cast(tensor, nb::rv_policy::copy);
  }
  return tensors;
}

void bind_profile_data(nb::module_& module) {
  nb::class_<TensorProfile>(module, "TensorProfile", "The values that one tensor took.")
      .def("__repr__", shows("min max zeros non_finite"))
      .def_ro("min", &TensorProfile::min)
      .def_ro("max", &TensorProfile::max)
      .def_ro("histogram", &TensorProfile::histogram)
      .def_ro("zeros", &TensorProfile::zeros)
      .def_ro("non_finite", &TensorProfile::non_finite)
      .def_ro("means", &TensorProfile::means)
      .def_ro("mean_squares", &TensorProfile::mean_squares)
      .def_ro("mean_axis", &TensorProfile::mean_axis);

  const auto load = [](nb::handle file) {
    const Path path = to_path(file);
    return without_gil([&] { return Profile::load(path); });
  };
  const auto save = [](const Profile& self, nb::handle file) {
    const Path path = to_path(file);
    without_gil([&] { self.save(path); });
  };
  nb::class_<Profile>(module, "Profile", "What quantization needs to know about activations.")
      .def_static("load", load, "file"_a)
      .def("save", save, "file"_a)
      .def(
          "__eq__", [](const Profile& a, const Profile& b) { return a == b; }, nb::is_operator())
      .def_prop_ro("model", [](const Profile& self) { return to_str(self.model); })
      .def_ro("runs", &Profile::runs)
      .def_prop_ro("tensors", &tensors_of)
      .def_prop_ro("compute_type",
                   [](const Profile& self) { return to_str(dtype_name(self.compute_type)); })
      .def_prop_ro("bfloat16_layers",
                   [](const Profile& self) { return to_list(self.bfloat16_layers); })
      .def_prop_ro("float_layers", [](const Profile& self) { return to_list(self.float_layers); });
}

}  // namespace

void bind_profile(nb::module_& module) {
  bind_profile_data(module);
  nb::class_<Profiler>(module, "Profiler")
      .def("__init__", &make_profiler)
      .def("add", &add_feeds, "feeds"_a.none())
      .def("profile",
           [](const Profiler& self) { return without_gil([&] { return self.profile(); }); });
}

}  // namespace kiln::python
