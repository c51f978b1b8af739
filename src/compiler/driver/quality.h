#pragma once

#include <span>
#include <vector>

#include "kiln/tune.h"

namespace kiln {

/// Adds up, run after run, how a model's outputs differ from those of the float model.
class QualityMeter {
 public:
  /// `labels` is empty, or covers all the runs to come.
  explicit QualityMeter(std::span<const int64_t> labels) : labels_(labels) {}

  void add(std::span<const Datum> outputs, std::span<const Datum> expected);

  /// Of each output, as `Quality::error`.
  std::vector<double> errors() const;

  /// Throws unless there were as many rows as labels.
  Quality quality() const;

 private:
  struct Tally {
    bool is_float = false;
    double difference = 0;
    double size = 0;
  };

  static void compare(const Tensor& actual, const Tensor& expected, Tally& tally);
  void classify(const Datum& scores);

  std::span<const int64_t> labels_;
  std::vector<Tally> tallies_;
  int64_t rows_ = 0;
  int64_t right_ = 0;
};

}  // namespace kiln
