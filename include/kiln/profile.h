#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

/// The values that one float tensor took over a data set.
struct TensorProfile {
  /// Of the finite values. Both are 0 if there were none.
  float min = 0;
  float max = 0;
  /// Counts in equally wide bins from `min` to `max`. Zeros are left out, since every schema holds
  /// them exactly.
  std::vector<int64_t> histogram;
  int64_t zeros = 0;
  /// Infinities and NaN, which no integer can stand for.
  int64_t non_finite = 0;
  /// For the input of a convolution, the mean of each channel (axis 1). For that of a matrix
  /// product, the mean of each column (the last axis). Otherwise empty.
  std::vector<float> means;
  int mean_axis = 0;
  /// For the input of a matrix product, the mean square of each column. Otherwise empty.
  std::vector<float> mean_squares;

  bool operator==(const TensorProfile&) const = default;
};

/// What quantization needs to know about a model's activations. `Profiler` makes one.
struct Profile {
  /// Reads a YAML file. Throws, naming the line, if it is not a profile.
  static Profile load(const std::filesystem::path& file);
  /// Writes a file that appears whole or not at all.
  void save(const std::filesystem::path& file) const;

  /// A fingerprint of the model's nodes and weights, but not of its input sizes. If it is empty,
  /// the profile is taken for any model.
  std::string model;
  /// How many sets of inputs were run.
  int64_t runs = 0;
  /// By the model's own names.
  std::map<std::string, TensorProfile, std::less<>> tensors;
  /// Layers that stay in float, beside those of `QuantizeOptions::float_layers`. `tune` sets them.
  std::vector<std::string> float_layers;
  /// Layers that are not quantized, but compute in the compute type.
  std::vector<std::string> bfloat16_layers;
  /// The default for `CompileOptions::compute_type`.
  DType compute_type = DType::kFloat32;

  bool operator==(const Profile&) const = default;
};

}  // namespace kiln
