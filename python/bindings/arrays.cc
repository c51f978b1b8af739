// NumPy's own C API costs a fraction of what DLPack or the buffer protocol do for each array, and
// is the only one of the three that can describe strings and the types of ml_dtypes.

#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>

#include "dlpack.h"
#include "text.h"

namespace kiln::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes pass to NumPy as they are");

struct NumpyType {
  DType dtype;
  int number;
};

constexpr auto kNativeTypes = std::to_array<NumpyType>({
    {DType::kFloat32, NPY_FLOAT32},
    {DType::kInt64, NPY_INT64},
    {DType::kInt32, NPY_INT32},
    {DType::kBool, NPY_BOOL},
    {DType::kUint8, NPY_UINT8},
    {DType::kInt8, NPY_INT8},
    {DType::kFloat16, NPY_FLOAT16},
    {DType::kFloat64, NPY_FLOAT64},
    {DType::kInt16, NPY_INT16},
    {DType::kUint16, NPY_UINT16},
    {DType::kUint32, NPY_UINT32},
    {DType::kUint64, NPY_UINT64},
    {DType::kComplex64, NPY_COMPLEX64},
    {DType::kComplex128, NPY_COMPLEX128},
    {DType::kString, NPY_OBJECT},
});

PyArrayObject* raw(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

DType dtype_of(nb::handle array) {
  const int number = PyArray_TYPE(raw(array));
  for (const NumpyType& type : kNativeTypes) {
    if (type.number == number) return type.dtype;
  }
  const char kind = PyArray_DESCR(raw(array))->kind;
  if (kind == 'U' || kind == 'S' || kind == 'T') return DType::kString;
  const std::string name = to_string(array.attr("dtype").attr("name"));
  if (const auto dtype = dtype_from_name(name)) return *dtype;
  throw Error("ONNX has no element type like " + name);
}

/// Returns a new reference.
PyArray_Descr* descriptor_of(DType dtype) {
  for (const NumpyType& type : kNativeTypes) {
    if (type.dtype == dtype) return PyArray_DescrFromType(type.number);
  }
  const std::string name(dtype_name(dtype));
  const nb::object ml_dtypes = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!ml_dtypes.is_valid() || !nb::hasattr(ml_dtypes, name.c_str())) {
    PyErr_Clear();
    throw Error("NumPy has no " + name + "; run 'pip install --upgrade ml_dtypes' to add it");
  }
  PyArray_Descr* descriptor = nullptr;
  if (!PyArray_DescrConverter(nb::getattr(ml_dtypes, name.c_str()).ptr(), &descriptor)) {
    throw nb::python_error();
  }
  return descriptor;
}

/// A contiguous, aligned array in native byte order. Takes over `descriptor`, which may be null.
nb::object plain_array(nb::handle value, PyArray_Descr* descriptor, int flags = 0) {
  flags |= NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED;
  if (PyObject* array = PyArray_CheckFromAny(value.ptr(), descriptor, 0, 0, flags, nullptr)) {
    return nb::steal(array);
  }
  if (!PyErr_ExceptionMatches(PyExc_ValueError)) throw nb::python_error();
  const nb::python_error cause;
  throw Error("cannot make an array of this " + class_name(value) + ": " +
              to_string(nb::str(cause.value())));
}

Tensor::Shape shape_of(nb::handle array) {
  const npy_intp* sizes = PyArray_DIMS(raw(array));
  return {sizes, sizes + PyArray_NDIM(raw(array))};
}

Tensor to_string_tensor(nb::handle value) {
  const nb::object array = plain_array(value, descriptor_of(DType::kString));
  const auto* items = static_cast<PyObject* const*>(PyArray_DATA(raw(array)));
  std::vector<std::string> strings(PyArray_SIZE(raw(array)));
  for (size_t i = 0; i < strings.size(); ++i) strings[i] = to_string(items[i] ? items[i] : Py_None);
  return Tensor::of_strings(shape_of(array), std::move(strings));
}

nb::object to_string_array(const Tensor& tensor) {
  nb::object array = checked(PyArray_SimpleNew(static_cast<int>(tensor.shape().size()),
                                               tensor.shape().data(), NPY_OBJECT));
  auto* items = static_cast<PyObject**>(PyArray_DATA(raw(array)));
  for (const std::string_view text : tensor.elements<std::string_view>()) {
    PyObject** item = items++;
    nb::handle(std::exchange(*item, to_str(text).release().ptr())).dec_ref();
  }
  return array;
}

/// The bits of a byte that a type of less than eight bits uses.
uint8_t used_bits(DType dtype) {
  switch (dtype) {
    case DType::kBool: return 0x01;
    case DType::kUint2:
    case DType::kInt2: return 0x03;
    case DType::kUint4:
    case DType::kInt4:
    case DType::kFloat4E2M1Fn: return 0x0f;
    default: return 0xff;
  }
}

/// An array that is a view of other bytes can have bits set that Kiln requires to be zero.
Tensor without_stray_bits(Tensor tensor) {
  const uint8_t used = used_bits(tensor.dtype());
  if (used == 0xff) return tensor;
  uint8_t seen = 0;
  for (const uint8_t byte : tensor.elements<uint8_t>()) seen |= byte;
  if (seen <= used) return tensor;
  Tensor copy = tensor.clone();
  for (uint8_t& byte : copy.elements<uint8_t>()) {
    byte = tensor.dtype() == DType::kBool ? byte != 0 : byte & used;
  }
  return copy;
}

Tensor view_of(const ForeignArray& foreign, Borrowed& borrowed) {
  borrowed.push_back(foreign.owner);
  return Tensor::view(foreign.dtype, foreign.shape, foreign.data);
}

/// A dense copy of an array with other strides. Its elements are opaque, so any type will do.
Tensor gathered(const ForeignArray& foreign) {
  const std::string opaque = "V" + std::to_string(element_size(foreign.dtype));
  const auto wrap = [&](void* data, const int64_t* strides) {
    PyArray_Descr* descriptor = nullptr;
    if (!PyArray_DescrConverter(to_str(opaque).ptr(), &descriptor)) throw nb::python_error();
    return checked(
        PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(foreign.shape.size()),
                             foreign.shape.data(), strides, data, NPY_ARRAY_WRITEABLE, nullptr));
  };
  Tensor copy(foreign.dtype, foreign.shape);
  const nb::object source = wrap(foreign.data, foreign.byte_strides.data());
  if (PyArray_CopyInto(raw(wrap(copy.data(), nullptr)), raw(source)) < 0) throw nb::python_error();
  return copy;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

bool is_foreign(nb::handle value) {
  return !PyArray_Check(value.ptr()) && nb::hasattr(value, "__dlpack__");
}

Tensor to_tensor(nb::handle value, Borrowed& borrowed) {
  if (is_foreign(value)) {
    const ForeignArray foreign = import_dlpack(value);
    return without_stray_bits(foreign.is_dense() ? view_of(foreign, borrowed) : gathered(foreign));
  }
  const bool is_plain = PyArray_Check(value.ptr()) && PyArray_ISCARRAY_RO(raw(value));
  nb::object array = is_plain ? nb::borrow(value) : plain_array(value, nullptr);
  const DType dtype = dtype_of(array);
  if (dtype == DType::kString) return to_string_tensor(value);
  Tensor tensor = Tensor::view(dtype, shape_of(array), PyArray_DATA(raw(array)));
  borrowed.push_back(std::move(array));
  return without_stray_bits(std::move(tensor));
}

Tensor to_writable_tensor(nb::handle value, Borrowed& borrowed) {
  if (is_foreign(value)) {
    const ForeignArray foreign = import_dlpack(value);
    if (foreign.is_writable && foreign.is_dense()) return view_of(foreign, borrowed);
  } else if (PyArray_Check(value.ptr()) && PyArray_ISCARRAY(raw(value)) &&
             dtype_of(value) != DType::kString) {
    borrowed.push_back(nb::borrow(value));
    return Tensor::view(dtype_of(value), shape_of(value), PyArray_DATA(raw(value)));
  }
  throw Error("it must be an array of numbers that is writable, contiguous and aligned");
}

Tensor list_to_tensor(nb::handle list, DType dtype, Borrowed& borrowed) {
  if (dtype == DType::kString) return to_string_tensor(list);
  const nb::object array = plain_array(list, nullptr);
  const nb::object target = nb::steal(reinterpret_cast<PyObject*>(descriptor_of(dtype)));
  if (nb::len(list) > 0 &&
      !PyArray_CanCastArrayTo(raw(array), reinterpret_cast<PyArray_Descr*>(target.ptr()),
                              NPY_SAME_KIND_CASTING)) {
    throw Error("expected " + std::string(dtype_name(dtype)) + ", but got " +
                std::string(dtype_name(dtype_of(array))));
  }
  return to_tensor(array.attr("astype")(target), borrowed);
}

nb::object to_array(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return to_string_array(tensor);
  auto kept = std::make_unique<Tensor>(tensor);
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, descriptor_of(tensor.dtype()), static_cast<int>(tensor.shape().size()),
      tensor.shape().data(), nullptr, tensor.size() ? kept->data() : nullptr,
      tensor.size() ? NPY_ARRAY_CARRAY : 0, nullptr));
  if (tensor.size() == 0) return array;
  nb::capsule owner(kept.release(), [](void* p) noexcept { delete static_cast<Tensor*>(p); });
  if (PyArray_SetBaseObject(raw(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace kiln::python
