#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "kernels/cpu/int8/epilogue.h"
#include "kernels/random_epilogue.h"
#include "kernels/targets.h"

namespace kiln::cpu {

inline std::vector<uint8_t> random_bytes(int64_t count, Dice& dice) {
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = dice.between(0, 255);
  return bytes;
}

inline ActivationScale random_scale(Dice& dice, float unit) {
  return {unit * dice.between(50, 150) / 100, static_cast<int32_t>(dice.between(0, 255))};
}

/// What QuantizeLinear makes of a value that is already in the byte's units.
inline uint8_t to_byte(float y, int32_t zero_point) {
  return static_cast<uint8_t>(std::clamp<float>(std::nearbyint(y) + zero_point, 0, 255));
}

/// A copy of an array that ends at an unreadable page.
template <class T>
class Guarded {
 public:
  explicit Guarded(const std::vector<T>& contents)
      : memory_(std::vector<float>(ceil_div(contents.size() * sizeof(T), sizeof(float)))),
        size_(contents.size()) {
    std::copy(contents.begin(), contents.end(), data());
  }

  T* data() const { return reinterpret_cast<T*>(memory_.data() + memory_.span().size()) - size_; }
  std::vector<T> contents() const { return {data(), data() + size_}; }

 private:
  GuardedFloats memory_;
  size_t size_;
};

/// On each target, on one thread and on three, has `kernel` turn `before` into exactly `expected`.
template <class T, class Kernel>
void expect_exactly(const std::vector<T>& before, const std::vector<T>& expected,
                    const Kernel& kernel) {
  static ThreadPool one(1), three(3);
  for_each_integer_target([&] {
    for (ThreadPool* pool : {&one, &three}) {
      const Guarded<T> output(before);
      Workspace workspace(*pool);
      kernel(output.data(), workspace);
      const auto [want, got] = std::mismatch(expected.begin(), expected.end(), output.data());
      ASSERT_TRUE(want == expected.end())
          << "element " << got - output.data() << " is " << +*got << ", not " << +*want << ", on "
          << pool->size() << " threads";
    }
  });
}

}  // namespace kiln::cpu
