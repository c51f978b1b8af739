#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/attributes.h"

namespace kiln {

/// Independent draws, uniform in [0, 1) or standard normal. With a seed, each runner of the package
/// yields the same stream, which goes on from one call to the next. Given an int64 scalar as an
/// input, a seeded one starts the stream of that number instead.
struct Random {
  static constexpr std::string_view kName = "random";
  static constexpr bool kHasEffects = true;
  enum class Distribution : uint8_t { kUniform = 0, kNormal = 1 };
  Distribution distribution = Distribution::kUniform;
  DType dtype = DType::kFloat32;  ///< float32 or float64.
  Dims shape;
  bool has_seed = false;
  int64_t seed = 0;
  void fields(auto& visit) {
    visit("distribution", distribution), visit("dtype", dtype), visit("shape", shape);
    visit("has_seed", has_seed), visit("seed", seed);
  }
};

/// (weights [N, C], fractions [N, S]) to int64 [N, S]: the class in which each fraction of the
/// row's total weight is reached. Both are float64, and a total must be positive.
struct Multinomial {
  static constexpr std::string_view kName = "pick_class";
};

}  // namespace kiln
