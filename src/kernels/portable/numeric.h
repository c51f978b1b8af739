#pragma once

#include <cstdint>

#include "common/base/convert.h"
#include "kernels/interface/kernel.h"

// Portable arithmetic is instantiated for four types. Any other is widened on the way in, and
// rounded or wrapped on the way out.

namespace kiln::portable {

/// Calls `body.template operator()<T>()` with double for float64, and float for other floats.
template <class Body>
void with_float_type(DType dtype, const Body& body) {
  if (dtype == DType::kFloat64) return body.template operator()<double>();
  body.template operator()<float>();
}

/// The same, with uint64_t for uint64, and int64_t for other integers and bool.
template <class Body>
void with_arithmetic_type(DType dtype, const Body& body) {
  if (is_float(dtype)) return with_float_type(dtype, body);
  if (dtype == DType::kUint64) return body.template operator()<uint64_t>();
  body.template operator()<int64_t>();
}

/// The elements of `view` as `T`, converted into scratch memory if they have another type.
template <class T>
const T* read_as(const TensorView& view, KernelCall& call) {
  if (view.dtype == dtype_of<T>()) return view.as<T>();
  T* wide = call.workspace().scratch<T>(view.size);
  convert_elements(view.dtype, view.data, dtype_of<T>(), wide, view.size);
  return wide;
}

/// Lets a kernel write an output as `T`. If it has another type, the elements are converted when
/// this goes out of scope.
template <class T>
class WriteAs {
 public:
  WriteAs(const TensorView& view, KernelCall& call)
      : view_(view),
        data_(view.dtype == dtype_of<T>() ? view.as<T>() : call.workspace().scratch<T>(view.size)) {
  }
  ~WriteAs() {
    if (view_.dtype == dtype_of<T>()) return;
    convert_elements(dtype_of<T>(), data_, view_.dtype, view_.data, view_.size);
  }
  WriteAs(const WriteAs&) = delete;
  WriteAs& operator=(const WriteAs&) = delete;

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  TensorView view_;
  T* data_;
};

/// Steps `position` to the next in row-major order. Returns false when it wraps around to zeros.
inline bool advance(Extents& position, IntsView shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

inline int64_t offset_of(IntsView position, IntsView strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

/// Maps an index in [-size, size) to [0, size), and throws for any other.
inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    fail("index {} is out of range for an axis of size {}", index, size);
  }
  return index < 0 ? index + size : index;
}

}  // namespace kiln::portable
