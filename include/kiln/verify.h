#pragma once

#include <optional>
#include <string>

#include "kiln/compiler.h"
#include "kiln/runner.h"

namespace kiln {

struct VerifyOptions {
  CompileOptions compile;
  /// That share each run. With 0, every core that the process may use.
  int threads = 0;
  /// The error allowed in a float, as a share of the largest magnitude in its tensor. By default,
  /// it depends on the type. Elements of other types must be equal.
  std::optional<double> tolerance;
};

struct Difference {
  std::string tensor;  ///< The model's name for it.
  std::string description;
};

struct Verification {
  /// Outputs, and those of the model's other tensors that optimization has kept.
  int tensors_compared = 0;
  /// Among floats, in the terms of `VerifyOptions::tolerance`.
  double largest_error = 0;
  /// The first in the order of computing. Empty if all agree.
  std::optional<Difference> difference;
};

/// Compares the compiled model with the same model, unoptimized, on the reference backend.
/// `generate_inputs` makes up the inputs that are not given.
Verification verify(const ModelSource& model, const NamedData& inputs = {},
                    const VerifyOptions& options = {});

}  // namespace kiln
