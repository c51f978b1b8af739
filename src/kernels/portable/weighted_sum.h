#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace kiln::portable {

/// Integers are summed as unsigned, so that they wrap around.
template <class T>
using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// The sums of this many columns fit the vector registers.
inline constexpr int kSumBlock = 32;

/// A fixed width lets the compiler vectorize the loop and keep the sums in registers.
template <int width, class T>
void weighted_sum_block(const T* weights, int64_t count, const T* rows, int64_t stride, T* result) {
  Sum<T> sums[width] = {};
  for (int64_t k = 0; k < count; ++k) {
    const Sum<T> weight = weights[k];
    const T* row = rows + k * stride;
#pragma GCC unroll 32
    for (int i = 0; i < width; ++i) sums[i] += weight * static_cast<Sum<T>>(row[i]);
  }
  std::copy_n(sums, width, result);
}

/// result [width] = weights [count] times rows [count, width], which lie `stride` elements apart.
template <class T>
void weighted_sum(const T* weights, int64_t count, const T* rows, int64_t stride, int64_t width,
                  T* result) {
  int64_t i = 0;
  for (; i + kSumBlock <= width; i += kSumBlock) {
    weighted_sum_block<kSumBlock>(weights, count, rows + i, stride, result + i);
  }
  for (; i + 4 <= width; i += 4)
    weighted_sum_block<4>(weights, count, rows + i, stride, result + i);
  for (; i < width; ++i) weighted_sum_block<1>(weights, count, rows + i, stride, result + i);
}

}  // namespace kiln::portable
