#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kiln/dtype.h"

namespace kiln {

struct Profile;

/// How a range of real numbers is laid over the integers.
enum class Schema : uint8_t {
  kAsymmetric,
  kSymmetric,
  /// Symmetric, but a tensor that is never negative takes all the integers.
  kSymmetricWithUint8,
  kSymmetricWithPower2Scale,
};

/// How an activation's range is read from its histogram.
enum class Calibration : uint8_t { kMinMax, kKl, kPercentile, kLeastError };

/// Where the scale of a matrix product's input comes from. A convolution's is always static.
enum class Activations : uint8_t {
  /// With a profile: dynamic if the model has attention or layer norms, and otherwise static.
  kAuto,
  /// From the profile.
  kStatic,
  /// From each row, as the model runs. It needs no profile.
  kDynamic,
};

/// With the defaults nothing is quantized. A profile, or dynamic activations, make layers compute
/// in integers; `weights` and `tables` only change how constants are stored.
struct QuantizeOptions {
  std::shared_ptr<const Profile> profile;
  Activations activations = Activations::kAuto;
  Schema schema = Schema::kAsymmetric;
  /// int8 or int16.
  DType precision = DType::kInt8;
  /// int8, int16 or int32.
  DType bias_precision = DType::kInt32;
  /// Whether each output channel of a layer has a scale of its own.
  bool per_channel = true;
  Calibration calibration = Calibration::kLeastError;
  /// For `Calibration::kPercentile`.
  double percentile = 99.99;
  /// Moves each bias by the mean error that rounding its layer's weights causes.
  bool correct_bias = true;

  /// float16, bfloat16, int8 or int4, for the weights of layers that compute in float.
  std::optional<DType> weights;
  /// How many int4 weights share a scale.
  int64_t block_size = 32;
  /// uint8 or uint4, for embedding tables. Each row gets a scale and an offset.
  std::optional<DType> tables;

  /// Operators to leave alone, by ONNX's names (Conv, Gemm) or Glow's (Convolution).
  std::vector<std::string> float_kinds;
  /// Layers to leave alone, by `QuantizableLayer::name`.
  std::vector<std::string> float_layers;
  /// Quantizes even the layers that are better left in float, and makes it an error that any other
  /// cannot be quantized.
  bool assert_all_quantized = false;
};

/// A convolution, or a product with constant weights.
struct QuantizableLayer {
  /// The model's name for the node or, if it has none, for its result.
  std::string name;
  /// ONNX's name for the operator.
  std::string kind;
  int64_t weight_count = 0;
  /// Empty if the options quantize it. Otherwise why they do not, such as "it is in float_layers".
  std::string reason;
};

}  // namespace kiln
