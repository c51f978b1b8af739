#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

/// A dense, row-major array in host memory. Copies share their elements.
class Tensor {
 public:
  using Shape = std::vector<int64_t>;

  /// An empty float32 vector.
  Tensor() = default;

  /// Allocates elements and leaves them uninitialized. For strings, use `of_strings`.
  Tensor(DType dtype, Shape shape);

  /// Refers to the caller's elements, which must be aligned to their type, and must outlive the
  /// tensor unless `owner` keeps them alive. Kiln never writes to a tensor that it is given.
  static Tensor view(DType dtype, Shape shape, const void* data,
                     std::shared_ptr<const void> owner = nullptr);

  static Tensor of_strings(Shape shape, std::vector<std::string> strings);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * element_size(dtype_); }

  /// Whether the elements came from `view`, and so may change or vanish by another's hand.
  bool is_view() const { return is_view_; }

  void* data() { return data_; }
  const void* data() const { return data_; }

  /// The elements as `T`, which must be their own type, or an unsigned one as wide, for their bits.
  /// Throws if its width or its kind of number is another.
  template <class T>
  std::span<T> elements() {
    require_readable_as(sizeof(T), std::is_floating_point_v<T>, std::is_signed_v<T>);
    return {static_cast<T*>(data_), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> elements() const {
    require_readable_as(sizeof(T), std::is_floating_point_v<T>, std::is_signed_v<T>);
    return {static_cast<const T*>(data_), static_cast<size_t>(size_)};
  }

  /// The same elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;

  /// A copy that shares nothing with this tensor.
  Tensor clone() const;

 private:
  void require_readable_as(size_t bytes, bool as_float, bool as_signed) const;

  DType dtype_ = DType::kFloat32;
  bool is_view_ = false;
  Shape shape_ = Shape(1, 0);
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace kiln
