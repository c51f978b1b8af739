#pragma once

#include <algorithm>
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

/// Reads an input as `T` a piece at a time, so that a narrower one is never widened whole.
template <class T>
class PieceReader {
 public:
  static constexpr int64_t kMaxPiece = 1024;

  explicit PieceReader(const TensorView& view) : view_(view) {}

  /// The elements last until the next call.
  const T* read(int64_t first, int64_t count) {
    if (view_.dtype == dtype_of<T>()) return view_.as<T>() + first;
    convert_elements(view_.dtype, view_.as<std::byte>() + first * element_size(view_.dtype),
                     dtype_of<T>(), piece_, count);
    return piece_;
  }

 private:
  TensorView view_;
  T piece_[kMaxPiece];
};

/// Has `compute(T* results, done, length)` fill `count` elements of an output from `first` on, in
/// pieces that a `PieceReader` can hold.
template <class T, class Compute>
void write_pieces(const TensorView& view, int64_t first, int64_t count, const Compute& compute) {
  constexpr int64_t kMaxPiece = PieceReader<T>::kMaxPiece;
  const bool converts = view.dtype != dtype_of<T>();
  T piece[kMaxPiece];
  for (int64_t done = 0; done < count; done += kMaxPiece) {
    const int64_t length = std::min(count - done, kMaxPiece);
    void* target = view.as<std::byte>() + (first + done) * element_size(view.dtype);
    compute(converts ? piece : static_cast<T*>(target), done, length);
    if (converts) convert_elements(dtype_of<T>(), piece, view.dtype, target, length);
  }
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
