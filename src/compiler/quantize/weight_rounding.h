#pragma once

#include <span>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// A layer's weights, by output channel.
class Channels {
 public:
  /// From a float32 matrix [inputs, channels], or a filter [channels, inputs, window...].
  Channels(const Tensor& weights, bool is_filter);

  int64_t count() const { return count_; }
  int64_t inputs() const { return inputs_; }
  int64_t taps() const { return taps_; }
  int64_t depth() const { return inputs_ * taps_; }

  /// In the order that the kernels sum them: [tap][input].
  std::span<float> operator[](int64_t channel) {
    return std::span(values_).subspan(channel * depth(), depth());
  }
  std::span<const float> operator[](int64_t channel) const {
    return std::span(values_).subspan(channel * depth(), depth());
  }

  /// In the layout that they came in. They must be whole numbers that `dtype` holds.
  Tensor to_tensor(DType dtype) const;

 private:
  /// Calls `visit(index in the tensor, index in values_)` for each weight.
  void for_each_index(const auto& visit) const;

  Tensor::Shape shape_;
  bool is_filter_;
  int64_t count_;
  int64_t inputs_;
  int64_t taps_;
  std::vector<float> values_;
};

struct WeightFormat {
  /// int8 or int16. There is no zero point.
  DType dtype = DType::kInt8;
  bool per_channel = true;
  bool power_of_two = false;
  /// Whether neighboring weights must be small enough together for 16-bit sums of their products.
  /// Pairs always are, and so are groups of 4 or 8 where that costs little accuracy.
  bool bounds_sums = false;
  /// None, or the least scale of each channel.
  std::vector<float> least_scales;
};

/// Replaces the weights by whole numbers, and returns each channel's scale.
std::vector<float> round_weights(Channels& weights, const WeightFormat& format);

/// Replaces the weights by those of int4, and returns the scales as [blocks, channels]. A scale may
/// be negative, which gives the sixteenth integer to the side that needs it.
std::vector<float> round_blocks(Channels& weights, int64_t block_size);

}  // namespace kiln
