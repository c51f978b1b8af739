#include "compiler/quantize/weight_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/base/convert.h"
#include "common/base/integer.h"
#include "compiler/quantize/schema.h"
#include "kernels/cpu/int8/weights.h"

namespace kiln {
namespace {

/// Keeps products of scales from becoming denormal.
constexpr float kLeastScale = 1e-20F;

/// Clipping always shrinks the largest weights, which does more harm than noise of the same size.
constexpr double kClippingPenalty = 2;
/// A layer takes the longest run whose error is at most this fraction of its weights. Trained
/// layers of ResNet and BERT come to between 0.012 and 0.034 with the longest.
constexpr double kTolerableError = 0.04;

/// To nearest even, for sizes below 2^22, in a form that compilers vectorize.
float round_small(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

float largest_size(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

/// The weights of one sign among those that meet in a 16-bit sum.
struct Group {
  float sum = 0;
  float count = 0;
};

/// The groups of the weights that one run sums: two of pairs, each split by sign.
using Groups = std::array<Group, 4>;

size_t group_in_run(size_t k, float weight) {
  return 2 * cpu::int16_sum_index(static_cast<int64_t>(k), cpu::kMaxInt16Steps) +
         std::signbit(weight);
}

/// Calls `visit(first weight's number, count, groups)` for each run of 4 * `int16_steps` weights.
void for_each_run(std::span<const float> weights, int int16_steps, const auto& visit) {
  const size_t length = size_t{4} * int16_steps;
  for (size_t begin = 0; begin < weights.size(); begin += length) {
    const size_t count = std::min(length, weights.size() - begin);
    Groups groups;
    for (size_t k = 0; k < count; ++k) {
      Group& group = groups[group_in_run(k, weights[begin + k])];
      group.sum += std::abs(weights[begin + k]);
      group.count += 1;
    }
    visit(begin, count, groups);
  }
}

struct ScaleChoice {
  float scale = 0;
  double squared_error = 0;
};

/// Weighs the noise of rounding every weight against clipping the few groups that would not fit.
ScaleChoice least_error_scale(std::span<const float> weights, int int16_steps) {
  constexpr int kSteps = 20;
  constexpr double kStep = 0.02;
  std::vector<Group> groups;
  double largest = 0;
  const auto always_fits = [&](Group group) { return group.sum <= largest * (1 - kSteps * kStep); };
  for_each_run(weights, int16_steps, [&](size_t, size_t, const Groups& found) {
    for (const Group group : found) {
      largest = std::max(largest, double{group.sum});
      if (!always_fits(group)) groups.push_back(group);
    }
  });
  std::erase_if(groups, always_fits);
  ScaleChoice best;
  for (int step = 0; step <= kSteps; ++step) {
    const double limit = largest * (1 - step * kStep);
    const double scale = limit / cpu::kInt16SumLimit;
    double error = static_cast<double>(weights.size()) * scale * scale / 12;
    for (const Group group : groups) {
      const double excess = std::max(group.sum - limit, 0.0);
      error += kClippingPenalty * excess * excess / group.count;
    }
    if (step == 0 || error < best.squared_error) best = {static_cast<float>(scale), error};
  }
  return best;
}

/// Gives each channel a scale, and returns the number of int16 steps that they were chosen for.
int choose_bounded_scales(const Channels& weights, std::vector<float>& scales) {
  double signal = 0;
  for (int64_t channel = 0; channel < weights.count(); ++channel) {
    for (const double weight : weights[channel]) signal += weight * weight;
  }
  for (int int16_steps = cpu::kMaxInt16Steps;; int16_steps /= 2) {
    double error = 0;
    for (int64_t channel = 0; channel < weights.count(); ++channel) {
      const ScaleChoice choice = least_error_scale(weights[channel], int16_steps);
      scales[channel] = choice.scale;
      error += choice.squared_error;
    }
    if (int16_steps == 1 || error <= kTolerableError * kTolerableError * signal) return int16_steps;
  }
}

/// One channel's weights in units of its scale, and the whole numbers that stand for them.
struct Rounding {
  std::span<const float> exact;
  std::span<float> whole;

  float error(int64_t k) const { return whole[k] - exact[k]; }

  /// Neighboring pixels are alike, so errors that sum to zero over a window mostly cancel. Turns
  /// the roundings that were nearest to a tie until they do.
  void balance_window(int64_t input, int64_t inputs, float limit) const {
    float total = 0;
    for (int64_t k = input; k < std::ssize(whole); k += inputs) total += error(k);
    const float sign = std::copysign(1.0F, total);
    for (auto turns = static_cast<int>(round_small(total * sign)); turns > 0; --turns) {
      int64_t worst = input;
      float largest = 0;
      for (int64_t k = input; k < std::ssize(whole); k += inputs) {
        const float size = error(k) * sign;
        worst = size > largest ? k : worst;
        largest = std::max(largest, size);
      }
      if (std::abs(whole[worst] - sign) > limit) return;
      whole[worst] -= sign;
    }
  }

  /// Shrinks each group that is too large, a step at a time, where a step adds the least error.
  void bound_groups(int int16_steps) const {
    for_each_run(whole, int16_steps, [&](size_t begin, size_t count, const Groups& groups) {
      const Rounding part{exact.subspan(begin, count), whole.subspan(begin, count)};
      for (size_t group = 0; group < groups.size(); ++group) {
        const int excess = static_cast<int>(groups[group].sum) - cpu::kInt16SumLimit;
        for (int step = 0; step < excess; ++step) part.shrink(group);
      }
    });
  }

  /// For the weights of one run.
  void shrink(size_t group) const {
    const float sign = group % 2 == 0 ? 1 : -1;
    int64_t best = -1;
    for (int64_t k = 0; k < std::ssize(whole); ++k) {
      if (whole[k] == 0 || group_in_run(k, whole[k]) != group) continue;
      if (best < 0 || error(k) * sign > error(best) * sign) best = k;
    }
    whole[best] -= sign;
  }
};

float int4_level(float x) { return round_small(std::clamp(x, -8.0F, 7.0F)); }

/// Tries a few places for the largest weight, and fits the scale to each rounding.
float least_error_int4_scale(std::span<const float> block) {
  const float extreme = std::ranges::max(block, {}, [](float x) { return std::abs(x); });
  if (std::abs(extreme) < kLeastScale) return 1;
  double best_gain = 0;
  double best = 0;
  for (const float level : {-7.0F, -7.5F, -8.0F, -8.5F}) {
    const float inverse = level / extreme;
    double product = 0;
    double squares = 0;
    for (const float weight : block) {
      const double whole = int4_level(weight * inverse);
      product += whole * weight;
      squares += whole * whole;
    }
    if (const double gain = product * product / squares; gain > best_gain) {
      best_gain = gain;
      best = product / squares;
    }
  }
  return static_cast<float>(best);
}

}  // namespace

void Channels::for_each_index(const auto& visit) const {
  // A matrix is transposed, in strips that use whole cache lines.
  const int64_t strip = is_filter_ ? 1 : 16;
  const int64_t channel_stride = is_filter_ ? depth() : 1;
  const int64_t input_stride = is_filter_ ? taps_ : count_;
  for (int64_t first = 0; first < count_; first += strip) {
    const int64_t last = std::min(first + strip, count_);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t input = 0; input < inputs_; ++input) {
        for (int64_t channel = first; channel < last; ++channel) {
          visit(channel * channel_stride + input * input_stride + tap,
                channel * depth() + tap * inputs_ + input);
        }
      }
    }
  }
}

Channels::Channels(const Tensor& weights, bool is_filter)
    : shape_(weights.shape()),
      is_filter_(is_filter),
      count_(shape_[is_filter ? 0 : 1]),
      inputs_(shape_[is_filter ? 1 : 0]),
      taps_(weights.size() / (count_ * inputs_)),
      values_(weights.size()) {
  const std::span<const float> source = weights.elements<float>();
  for_each_index([&](int64_t stored, int64_t own) { values_[own] = source[stored]; });
}

Tensor Channels::to_tensor(DType dtype) const {
  Tensor tensor(dtype, shape_);
  if (dtype == DType::kInt16) {
    const std::span<int16_t> target = tensor.elements<int16_t>();
    for_each_index(
        [&](int64_t stored, int64_t own) { target[stored] = static_cast<int16_t>(values_[own]); });
  } else {
    const std::span<uint8_t> target = tensor.elements<uint8_t>();
    const int mask = (1 << bit_width(dtype)) - 1;
    for_each_index([&](int64_t stored, int64_t own) {
      target[stored] = static_cast<int>(values_[own]) & mask;
    });
  }
  return tensor;
}

std::vector<float> round_weights(Channels& weights, const WeightFormat& format) {
  const auto limit = static_cast<float>(integer_limits(format.dtype).max);
  std::vector<float> scales(weights.count());
  const int int16_steps = format.bounds_sums ? choose_bounded_scales(weights, scales) : 0;
  for (int64_t channel = 0; channel < weights.count(); ++channel) {
    float& scale = scales[channel];
    if (!format.bounds_sums) scale = largest_size(weights[channel]) / limit;
    if (!format.least_scales.empty()) scale = std::max(scale, format.least_scales[channel]);
    scale = std::max(scale, kLeastScale);
    if (format.power_of_two) scale = power_of_two_above(scale);
  }
  if (!format.per_channel) std::ranges::fill(scales, float{std::ranges::max(scales)});

  std::vector<float> exact(weights.depth());
  for (int64_t channel = 0; channel < weights.count(); ++channel) {
    const Rounding rounding{exact, weights[channel]};
    const float scale = scales[channel];
    for (size_t k = 0; k < exact.size(); ++k) {
      exact[k] = std::min(std::max(rounding.whole[k] / scale, -limit), limit);
      rounding.whole[k] = round_small(exact[k]);
    }
    for (int64_t input = 0; weights.taps() > 1 && input < weights.inputs(); ++input) {
      rounding.balance_window(input, weights.inputs(), limit);
    }
    if (format.bounds_sums) rounding.bound_groups(int16_steps);
  }
  return scales;
}

std::vector<float> round_blocks(Channels& weights, int64_t block_size) {
  const int64_t blocks = ceil_div(weights.depth(), block_size);
  std::vector<float> scales(blocks * weights.count());
  for (int64_t channel = 0; channel < weights.count(); ++channel) {
    for (int64_t index = 0; index < blocks; ++index) {
      const int64_t begin = index * block_size;
      const std::span<float> block =
          weights[channel].subspan(begin, std::min(block_size, weights.depth() - begin));
      const float scale = least_error_int4_scale(block);
      for (float& weight : block) weight = int4_level(weight / scale);
      scales[index * weights.count() + channel] = scale;
    }
  }
  return scales;
}

}  // namespace kiln
