#include "device_tensor.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "common.h"
#include "dlpack.h"

namespace kiln::python {
namespace {

/// Python's `DeviceTensor`.
struct HeldTensor {
  DeviceTensor tensor;
  /// What a view refers to. It is kept here, where only a thread with the GIL lets go of it.
  Borrowed owners;
  bool is_writable = true;
};

std::optional<HeldTensor> import_from_gpu(nb::handle value) {
  const std::optional<std::string> device = dlpack_gpu(value);
  if (!device) return std::nullopt;
  const ForeignArray foreign = import_dlpack(value, *device);
  if (!foreign.is_dense()) throw Error("a tensor on a GPU must be contiguous and aligned");
  return HeldTensor{DeviceTensor::view(*device, foreign.dtype, foreign.shape, foreign.handle),
                    {foreign.owner},
                    foreign.is_writable};
}

HeldTensor from_dlpack(nb::handle value) {
  if (std::optional<HeldTensor> held = import_from_gpu(value)) return std::move(*held);
  throw Error("this " + class_name(value) + " is not a tensor on a GPU");
}

void make(HeldTensor* self, nb::handle values, const std::string& device) {
  Borrowed borrowed;
  const Tensor tensor = to_tensor(values, borrowed);
  new (self) HeldTensor{without_gil([&] { return DeviceTensor(device, tensor); })};
}

HeldTensor at_address(const std::string& device, const std::string& type, Tensor::Shape shape,
                      uintptr_t address) {
  const std::optional<DType> dtype = dtype_from_name(type);
  if (!dtype) throw Error("ONNX has no element type like " + type);
  return {DeviceTensor::view(device, *dtype, std::move(shape), {std::bit_cast<void*>(address)})};
}

nb::object to_numpy(const HeldTensor& self) {
  return to_array(without_gil([&] { return self.tensor.to_host(); }));
}

nb::object as_array(const HeldTensor& self, nb::handle dtype, nb::handle copy) {
  if (copy.is(Py_False)) throw nb::value_error("a tensor on a GPU becomes an array only as a copy");
  const nb::object array = to_numpy(self);
  return dtype.is_none() ? array : array.attr("astype")(dtype);
}

void assign(HeldTensor& self, nb::handle values) {
  if (!self.is_writable) throw Error("the tensor is read-only");
  Borrowed borrowed;
  const Tensor tensor = to_tensor(values, borrowed);
  without_gil([&] { self.tensor.assign(tensor); });
}

DeviceHandle handle_of(const HeldTensor& self) {
  return without_gil([&] { return self.tensor.handle(); });
}

/// The tensor is complete, so the consumer's `stream` has nothing to wait for.
nb::object to_capsule(nb::pointer_and_handle<HeldTensor> self, const nb::kwargs& options) {
  const nb::object array =
      export_dlpack(self.p->tensor, handle_of(*self.p), self.p->is_writable, self.h);
  return array.attr("__dlpack__")(**options);
}

}  // namespace

std::optional<DeviceTensor> to_device_tensor(nb::handle value, Access access, Borrowed& borrowed) {
  if (!is_foreign(value)) return std::nullopt;
  const std::optional<HeldTensor> held =
      nb::isinstance<HeldTensor>(value) ? nb::cast<HeldTensor>(value) : import_from_gpu(value);
  if (!held) return std::nullopt;
  if (access == Access::kWrite && !held->is_writable) throw Error("it is read-only");
  borrowed.insert(borrowed.end(), held->owners.begin(), held->owners.end());
  return held->tensor;
}

nb::object to_object(const DeviceTensor& tensor) { return nb::cast(HeldTensor{tensor}); }

void bind_device_tensor(nb::module_& module) {
  using Self = const HeldTensor&;
  nb::class_<HeldTensor>(module, "DeviceTensor", "A dense array in a GPU's memory.")
      .def("__init__", &make, "values"_a, "device"_a)
      .def("__repr__", shows("device dtype shape"))
      .def_static("from_dlpack", &from_dlpack, "tensor"_a)
      .def_static("_at_address", &at_address)
      .def_prop_ro("_address",
                   [](Self self) {
                     const DeviceHandle handle = handle_of(self);
                     return std::bit_cast<uintptr_t>(handle.memory) + handle.byte_offset;
                   })
      .def_prop_ro("device", [](Self self) { return to_str(self.tensor.device()); })
      .def_prop_ro("dtype",
                   [](Self self) {
                     return nb::object(to_array(Tensor(self.tensor.dtype(), {0})).attr("dtype"));
                   })
      .def_prop_ro("shape", [](Self self) { return nb::tuple(nb::cast(self.tensor.shape())); })
      .def_prop_ro("nbytes", [](Self self) { return self.tensor.byte_size(); })
      .def("numpy", &to_numpy)
      .def("assign", &assign, "values"_a)
      .def("__array__", &as_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", &to_capsule)
      .def("__dlpack_device__", [](Self self) {
        const auto [type, number] = dlpack_device(self.tensor.device());
        return nb::make_tuple(type, number);
      });
  module.def("device_count", [](const std::string& backend) {
    return without_gil([&] { return device_count(backend); });
  });
  module.def("synchronize",
             [](const std::string& device) { without_gil([&] { synchronize(device); }); });
}

}  // namespace kiln::python
