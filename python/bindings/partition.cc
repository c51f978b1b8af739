#include "common.h"
#include "kiln/runner.h"

namespace kiln::python {

void bind_partition(nb::module_& module) {
  nb::class_<Placement>(module, "Placement", "What the device file says of a partition.")
      .def("__repr__", shows("index cores threads memory_limit contexts execution_units"))
      .def_ro("index", &Placement::index)
      .def_prop_ro("cores", [](const Placement& self) { return to_list(self.cores); })
      .def_ro("threads", &Placement::threads)
      .def_ro("memory_limit", &Placement::memory_limit)
      .def_ro("contexts", &Placement::contexts)
      .def_ro("execution_units", &Placement::execution_units);
  nb::class_<Forecast>(module, "Forecast", "What the compiler expects of a partition.")
      .def("__repr__", shows("weight_bytes input_bytes output_bytes seconds reason"))
      .def_ro("weight_bytes", &Forecast::weight_bytes)
      .def_ro("input_bytes", &Forecast::input_bytes)
      .def_ro("output_bytes", &Forecast::output_bytes)
      .def_ro("seconds", &Forecast::seconds)
      .def_prop_ro("reason", [](const Forecast& self) { return to_str(self.reason); });
  nb::class_<Partition>(module, "Partition", "The part of a model that runs on one device.")
      .def("__repr__", shows("name device backend memory_bytes"))
      .def_prop_ro("name", [](const Partition& self) { return to_str(self.name); })
      .def_prop_ro("device", [](const Partition& self) { return to_str(self.device); })
      .def_prop_ro("backend", [](const Partition& self) { return to_str(self.backend); })
      .def_ro("memory_bytes", &Partition::memory_bytes)
      .def_prop_ro("copy_of",
                   [](const Partition& self) -> nb::object {
                     if (self.copy_of < 0) return nb::none();
                     return nb::int_(self.copy_of);
                   })
      .def_ro("placement", &Partition::placement)
      .def_ro("forecast", &Partition::forecast);
  nb::class_<DeviceUsage>(module, "DeviceUsage", "What one device has done for a runner.")
      .def("__repr__", shows("device peak_bytes runs"))
      .def_prop_ro("device", [](const DeviceUsage& self) { return to_str(self.device); })
      .def_ro("peak_bytes", &DeviceUsage::peak_bytes)
      .def_ro("runs", &DeviceUsage::runs);
}

}  // namespace kiln::python
