#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "common/base/error.h"

namespace kiln {

inline constexpr int kMaxRank = 16;
/// The most elements in a tensor or along one axis. It leaves room to multiply by an element size.
inline constexpr int64_t kMaxSize = int64_t{1} << 48;

using Ints = std::vector<int64_t>;
using IntsView = std::span<const int64_t>;

/// Up to `kMaxRank` integers with no allocation: a kernel's shapes, strides and positions.
class Extents {
 public:
  Extents() = default;
  Extents(size_t size, int64_t value) {
    while (size_ < size) push_back(value);
  }
  Extents(IntsView values) {
    for (const int64_t value : values) push_back(value);
  }

  void push_back(int64_t value) {
    KILN_ASSERT(size_ < kMaxRank);
    values_[size_++] = value;
  }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t& operator[](size_t i) { return values_[i]; }
  int64_t operator[](size_t i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }

 private:
  std::array<int64_t, kMaxRank> values_;
  size_t size_ = 0;
};

/// For the sizes of a tensor that exists, whose product cannot overflow.
inline int64_t product(IntsView sizes) {
  int64_t result = 1;
  for (const int64_t size : sizes) result *= size;
  return result;
}

/// For a shape from outside. Throws if a size is negative, or if the nonzero sizes multiply to
/// more than `kMaxSize`.
int64_t checked_element_count(IntsView shape);

/// In elements.
Extents row_major_strides(IntsView shape);

/// Strides that read a tensor of `shape` as if it were broadcast to `rank` axes.
Extents broadcast_strides(IntsView shape, size_t rank);

/// Such as "[2, 3]".
std::string shape_text(IntsView shape);

/// Maps an axis in [-rank, rank) to [0, rank), and throws for any other.
int64_t normalize_axis(int64_t axis, int64_t rank);

/// begin, begin + 1, ..., end - 1.
Ints axis_range(int64_t begin, int64_t end);

Ints inverse_permutation(IntsView permutation);

/// result[i] = values[indices[i]]
template <class T>
std::vector<T> pick(const std::vector<T>& values, IntsView indices) {
  std::vector<T> result;
  result.reserve(indices.size());
  for (const int64_t index : indices) result.push_back(values[index]);
  return result;
}

}  // namespace kiln
