#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "kernels/cpu/gemm/epilogue.h"
#include "kernels/targets.h"

namespace kiln::cpu {

/// Seeded choices that are the same on every platform.
class Dice {
 public:
  explicit Dice(uint32_t seed) : generator_(seed) {}

  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) { return low + generator_() % (high - low + 1); }
  bool flip() { return between(0, 1) == 1; }
  std::vector<float> floats(int64_t count, float bound = 1) {
    return random_floats(count, generator_(), -bound, bound);
  }

 private:
  std::mt19937 generator_;
};

/// The elements from the first of a strided matrix to its last.
inline int64_t span_of(int64_t rows, int64_t columns, int64_t stride) {
  return rows == 0 ? 0 : (rows - 1) * stride + columns;
}

/// A random epilogue, and an output with a random stride whose gaps must keep their contents.
class RandomEpilogue {
 public:
  RandomEpilogue(int64_t rows, int64_t columns, Dice& dice);

  int64_t output_stride() const { return stride_; }

  /// What the output should hold, given dense sums.
  std::vector<double> expected(std::span<const double> sums) const;

  /// Fills the output with what it holds beforehand, which may be the residual.
  Epilogue prepare(float* output) const;

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t stride_;
  std::vector<float> before_;
  GuardedFloats bias_;
  GuardedFloats residual_;
  Epilogue epilogue_;
  bool in_place_ = false;
};

}  // namespace kiln::cpu
