#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>
#include <string>

#include "gil.h"
#include "text.h"

namespace kiln::python {
namespace {

/// NumPy's name for the type, or one that no type has.
std::string name_of(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  const std::string bits = std::to_string(dtype.bits);
  switch (static_cast<Code>(dtype.code)) {
    case Code::Int: return "int" + bits;
    case Code::UInt: return "uint" + bits;
    case Code::Float: return "float" + bits;
    case Code::Bfloat: return "bfloat" + bits;
    case Code::Complex: return "complex" + bits;
    case Code::Bool: return "bool";
    case Code::Float8_E4M3FN: return "float8_e4m3fn";
    case Code::Float8_E4M3FNUZ: return "float8_e4m3fnuz";
    case Code::Float8_E5M2: return "float8_e5m2";
    case Code::Float8_E5M2FNUZ: return "float8_e5m2fnuz";
    case Code::Float8_E8M0FNU: return "float8_e8m0fnu";
    default: return "DLPack's type " + std::to_string(dtype.code);
  }
}

nb::dlpack::dtype to_dlpack(DType dtype) {
  nb::dlpack::dtype type{.bits = static_cast<uint8_t>(element_size(dtype) * 8), .lanes = 1};
  for (; type.code <= static_cast<uint8_t>(nb::dlpack::dtype_code::Float8_E8M0FNU); ++type.code) {
    if (name_of(type) == dtype_name(dtype)) return type;
  }
  throw nb::buffer_error(("DLPack has no type like " + std::string(dtype_name(dtype))).c_str());
}

bool is_host(int device_type) {
  return device_type == nb::device::cpu::value || device_type == nb::device::cuda_host::value;
}

template <class Array>
ForeignArray describe(const Array& array, bool is_writable, bool is_on_gpu) {
  if (!is_on_gpu && !is_host(array.device_type())) {
    throw Error("it is in a device's memory; move it to the host");
  }
  const nb::dlpack::dtype type = array.dtype();
  const std::optional<DType> dtype = dtype_from_name(name_of(type));
  if (!dtype || type.lanes != 1 || element_size(*dtype) * 8 != type.bits) {
    throw Error("ONNX has no element type like " + name_of(type));
  }
  ForeignArray foreign{.dtype = *dtype,
                       .data = const_cast<void*>(array.data()),
                       .handle = {const_cast<void*>(array.data_handle()), array.byte_offset()},
                       .is_writable = is_writable,
                       .owner = nb::capsule(new Array(array), [](void* held) noexcept {
                         delete static_cast<Array*>(held);
                       })};
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    foreign.shape.push_back(static_cast<int64_t>(array.shape(axis)));
    foreign.byte_strides.push_back(array.stride(axis) * type.bits / 8);
  }
  return foreign;
}

template <class... Constraints>
nb::object to_producer(const DeviceTensor& tensor, DeviceHandle handle, nb::handle owner) {
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [type, number] = dlpack_device(tensor.device());
  return nb::ndarray<nb::array_api, Constraints...>(handle.memory, shape.size(), shape.data(),
                                                    owner, nullptr, to_dlpack(tensor.dtype()), type,
                                                    number, 'C', handle.byte_offset)
      .cast(nb::rv_policy::reference);
}

/// A producer from before DLPack 1.0 does not know `max_version`.
nb::object request_capsule(nb::handle value, nb::handle stream) {
  using nb::literals::operator""_a;
  try {
    return value.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 1));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return value.attr("__dlpack__")("stream"_a = stream);
}

std::optional<ForeignArray> try_import(nb::handle source, bool is_on_gpu) {
  if (nb::ndarray<> array; nb::try_cast(source, array, false))
    return describe(array, true, is_on_gpu);
  if (nb::ndarray<nb::ro> array; nb::try_cast(source, array, false))
    return describe(array, false, is_on_gpu);
  return std::nullopt;
}

Error unreadable(nb::handle value, const std::string& cause) {
  return Error("this " + class_name(value) + " cannot be read through DLPack" + cause);
}

}  // namespace

bool ForeignArray::is_dense() const {
  if (std::ranges::count(shape, 0) > 0) return true;
  auto stride = static_cast<int64_t>(element_size(dtype));
  if (reinterpret_cast<uintptr_t>(data) % std::min<size_t>(stride, alignof(double)) != 0) {
    return false;
  }
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] != 1 && byte_strides[axis] != stride) return false;
  }
  return true;
}

ForeignArray import_dlpack(nb::handle value) {
  if (std::optional<ForeignArray> array = try_import(value, false)) return std::move(*array);
  // The library knows why, such as that the tensor requires a gradient.
  std::string cause;
  try {
    value.attr("__dlpack__")();
  } catch (const nb::python_error& error) {
    cause = ": " + to_string(nb::str(error.value()));
  }
  throw unreadable(value, cause);
}

std::optional<std::string> dlpack_gpu(nb::handle value) {
  if (!nb::hasattr(value, "__dlpack_device__")) return std::nullopt;
  const nb::object device = value.attr("__dlpack_device__")();
  const int type = nb::cast<int>(nb::int_(nb::object(device[0])));
  if (is_host(type)) return std::nullopt;
  const std::string number = to_string(nb::str(nb::object(device[1])));
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value)
    return "cuda:" + number;
  if (type == nb::device::opencl::value) return "opencl:" + number;
  throw Error("it is in the memory of a device that Kiln has no backend for; move it to the host");
}

ForeignArray import_dlpack(nb::handle value, const std::string& gpu) {
  // DLPack has no form for an OpenCL queue, so there the producer must have finished.
  nb::object stream = nb::none();
  if (dlpack_device(gpu).first == nb::device::cuda::value)
    stream = nb::int_(std::bit_cast<uintptr_t>(without_gil([&] { return import_queue(gpu); })));
  try {
    if (auto array = try_import(request_capsule(value, stream), true)) return std::move(*array);
  } catch (const nb::python_error& error) {
    throw unreadable(value, ": " + to_string(nb::str(error.value())));
  }
  throw unreadable(value, "");
}

std::pair<int, int> dlpack_device(const std::string& gpu) {
  return {gpu.starts_with("cuda") ? nb::device::cuda::value : nb::device::opencl::value,
          std::stoi(gpu.substr(gpu.find(':') + 1))};
}

nb::object export_dlpack(const DeviceTensor& tensor, DeviceHandle handle, bool is_writable,
                         nb::handle owner) {
  return is_writable ? to_producer<>(tensor, handle, owner)
                     : to_producer<nb::ro>(tensor, handle, owner);
}

}  // namespace kiln::python
