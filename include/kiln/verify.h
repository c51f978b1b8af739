#pragma once

#include <optional>
#include <string>
#include <vector>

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
  /// With quantization or bfloat16: the most that an output's `OutputError::error` may be. By
  /// default, it suits the precision.
  std::optional<double> max_error;
};

struct Difference {
  std::string tensor;  ///< The model's name for it.
  std::string description;
};

struct OutputError {
  std::string output;
  /// The root mean square of its difference from the float model's, over that of the float model's.
  /// For integers, the share that differ.
  double error = 0;
};

struct LayerBlame {
  std::string name;
  std::string kind;
  /// Of the worst output, when all the other layers compute in float32.
  double error = 0;
};

/// What quantization or bfloat16 costs.
struct Accuracy {
  std::vector<OutputError> outputs;
  double max_error = 0;
  bool is_within_budget = false;
  /// The few that cause the most error, the worst first.
  std::vector<LayerBlame> layers;
  /// Likely causes, such as an input that lies far from the profile's range.
  std::vector<std::string> hints;
};

struct Verification {
  /// Outputs, and those of the model's other tensors that optimization has kept.
  int tensors_compared = 0;
  /// Among floats, in the terms of `VerifyOptions::tolerance`.
  double largest_error = 0;
  /// The first in the order of computing. Empty if all agree.
  std::optional<Difference> difference;
  /// If the options quantize, or compute in bfloat16.
  std::optional<Accuracy> accuracy;
};

/// Compares the compiled model with the same model, unoptimized, on the reference backend.
/// If the options lower its precision, it is also compared with the float model. `generate_inputs`
/// makes up the inputs that are not given, with values like the profile's if there is one.
Verification verify(const ModelSource& model, const NamedData& inputs = {},
                    const VerifyOptions& options = {});

}  // namespace kiln
