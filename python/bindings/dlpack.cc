#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <string>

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

template <class Array>
ForeignArray describe(const Array& array, bool is_writable) {
  if (array.device_type() != nb::device::cpu::value) {
    throw Error("it is in a device's memory; move it to the host");
  }
  const nb::dlpack::dtype type = array.dtype();
  const std::optional<DType> dtype = dtype_from_name(name_of(type));
  if (!dtype || type.lanes != 1 || element_size(*dtype) * 8 != type.bits) {
    throw Error("ONNX has no element type like " + name_of(type));
  }
  ForeignArray foreign{.dtype = *dtype,
                       .data = const_cast<void*>(array.data()),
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
  if (nb::ndarray<> array; nb::try_cast(value, array, false)) return describe(array, true);
  if (nb::ndarray<nb::ro> array; nb::try_cast(value, array, false)) return describe(array, false);
  // The library knows why, such as that the tensor requires a gradient.
  std::string cause;
  try {
    value.attr("__dlpack__")();
  } catch (const nb::python_error& error) {
    cause = ": " + to_string(nb::str(error.value()));
  }
  throw Error("this " + class_name(value) + " cannot be read through DLPack" + cause);
}

}  // namespace kiln::python
