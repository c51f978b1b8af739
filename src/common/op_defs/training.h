#pragma once

#include <array>

#include "common/op_defs/attributes.h"

namespace kiln {

/// How weights follow their gradients. The formulas are in docs/training.md.
struct UpdateRule {
  enum class Kind : uint8_t { kSgd = 0, kAdagrad = 1, kAdam = 2 };
  Kind kind = Kind::kSgd;
  /// How much a step keeps of SGD's velocity, or of Adam's mean gradient.
  double momentum = 0;
  /// How much it keeps of Adam's mean square.
  double square_momentum = 0;
  double epsilon = 0;
  double weight_decay = 0;
  bool decoupled_decay = false;
  bool nesterov = false;

  /// Whether a weight whose gradient is zero stays as it is, moments included.
  bool skips_zeros() const { return kind != Kind::kAdam && momentum == 0 && weight_decay == 0; }

  void fields(auto& visit) {
    visit("kind", kind), visit("momentum", momentum), visit("square_momentum", square_momentum);
    visit("epsilon", epsilon), visit("weight_decay", weight_decay);
    visit("decoupled_decay", decoupled_decay), visit("nesterov", nesterov);
  }
};

/// Overwrites all of a package's state. It is one instruction, which checks before it writes, so a
/// request that fails or is canceled leaves no half of a step behind. It has no results. Its inputs
/// are the int64 count of steps taken, the learning rate, a `WeightInput` of each kind for each
/// weight, and then pairs of a tensor and its new value. All other floats are float32.
struct OptimizerStep {
  static constexpr std::string_view kName = "take_step";
  static constexpr bool kHasEffects = true;

  static constexpr int kCount = 0;
  static constexpr int kRate = 1;
  enum WeightInput : uint8_t {
    kWeight = 0,
    kGradient = 1,
    /// Optional. With these int64 indices, the gradient holds slices to be summed along axis 0.
    kRows = 2,
    kMeans = 3,    ///< SGD's velocity or Adam's mean gradient, if the rule has one.
    kSquares = 4,  ///< The sum or mean of the squared gradients, if the rule has one.
    kWeightInputs = 5,
  };

  UpdateRule rule;
  /// For each weight, whether its slices along axis 0 are then scaled to length 1.
  Ints unit_rows;

  int weight_count() const { return static_cast<int>(unit_rows.size()); }
  static int input_of(int weight, WeightInput which) { return 2 + weight * kWeightInputs + which; }
  int first_assignment() const { return input_of(weight_count(), kWeight); }

  void fields(auto& visit) { visit("rule", rule), visit("unit_rows", unit_rows); }
};

/// Its operand, in memory that `OptimizerStep` does not overwrite. No pass sees through it.
struct Snapshot {
  static constexpr std::string_view kName = "snapshot";
  static constexpr std::array kInPlace = {0};
};

/// What an `UpdateRule` comes to on one step. For a weight w with gradient g:
///   g += decay * w                  m = keep_mean * m + add_mean * g
///   w *= shrink                     v = keep_square * v + add_square * g * g
///   w -= rate * d / (sqrt(v) * root_scale + epsilon)
/// where d is m, or g + keep_mean * m for Nesterov, or g without means. Without squares, there is
/// no division.
struct StepFactors {
  float rate = 0;
  float decay = 0;
  float shrink = 1;
  float keep_mean = 0;
  float add_mean = 1;
  float keep_square = 1;
  float add_square = 1;
  float root_scale = 1;
  float epsilon = 0;
  bool nesterov = false;
};

/// Consecutive weights, and what goes with them. Either moment may be null.
struct WeightSpan {
  int64_t count = 0;
  float* weights = nullptr;
  const float* gradient = nullptr;
  float* means = nullptr;
  float* squares = nullptr;
};

}  // namespace kiln
