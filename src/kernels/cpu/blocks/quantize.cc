#include "kernels/cpu/blocks/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "common/base/integer.h"
#include "kernels/cpu/simd/float16.h"

// Plain loops over the columns of a strip, which the compiler turns into the baseline's vectors.
// Wider ones would fuse their multiply-adds, and a package would then depend on its processor.

namespace kiln::cpu {
namespace {

constexpr int kStrip = 16;
using Strip = std::array<float, kStrip>;

class BlockFitter {
 public:
  BlockFitter(std::span<const Strip> weights, const float* importance, int64_t middle)
      : weights_(weights), importance_(importance), middle_(static_cast<float>(middle)) {}

  /// Tries several places for each column's extreme weight.
  Strip fit() {
    Strip extreme{};
    for (const Strip& row : weights_) {
      for (int j = 0; j < kStrip; ++j) {
        extreme[j] = std::abs(row[j]) > std::abs(extreme[j]) ? row[j] : extreme[j];
      }
    }
    for (const float shift : shifts()) {
      Strip inverses;
      for (int j = 0; j < kStrip; ++j) inverses[j] = -(middle_ + shift) * inverse(extreme[j]);
      consider(inverses);
    }
    return best_;
  }

  static float inverse(float scale) { return std::abs(scale) > 1e-30F ? 1 / scale : 0; }

  /// The nearest number of steps from the middle level that there is a level for.
  float steps(float x) const {
    // Floats of this size have no bits left for a fraction.
    constexpr float kRounder = 0x1.8p23F;
    return std::min(std::max(x, -middle_), middle_ - 1) + kRounder - kRounder;
  }

 private:
  /// In levels. Those of a byte leave little to gain.
  std::span<const float> shifts() const {
    static constexpr float kShifts[] = {0,     -1.2F, -1,   -0.8F, -0.6F, -0.4F,
                                        -0.2F, 0.2F,  0.4F, 0.6F,  0.9F,  1.3F};
    return std::span(kShifts).first(middle_ > 8 ? 1 : std::size(kShifts));
  }

  /// Rounds with these inverses of scales, and fits each scale to the result by least squares.
  void consider(const Strip& inverses) {
    Strip products{}, squares{};
    for (size_t k = 0; k < weights_.size(); ++k) {
      const Strip& row = weights_[k];
      const float importance = importance_[k];
      for (int j = 0; j < kStrip; ++j) {
        const float whole = steps(row[j] * inverses[j]);
        products[j] += importance * whole * row[j];
        squares[j] += importance * whole * whole;
      }
    }
    for (int j = 0; j < kStrip; ++j) {
      const double scale = squares[j] > 0 ? double{products[j]} / squares[j] : 0;
      if (scale * products[j] <= gains_[j]) continue;
      gains_[j] = scale * products[j];
      best_[j] = static_cast<float>(scale);
    }
  }

  std::span<const Strip> weights_;
  const float* importance_;
  float middle_;
  Strip best_{};
  /// By how much the best scale lessens the error of rounding everything to 0.
  std::array<double, kStrip> gains_{};
};

void round_to_halves(Strip& scales) {
  std::array<uint16_t, kStrip> halves{};
  narrow_to_float16(scales.data(), halves.data(), kStrip);
  widen_halves(DType::kFloat16, halves.data(), scales.data(), kStrip);
}

void quantize_strip(const BlockRounding& job, int64_t block, int64_t column, bool has_half_scales,
                    std::vector<Strip>& weights) {
  const BlockFormat& format = job.format;
  const int64_t first = block * format.block_size;
  const int64_t width = std::min<int64_t>(kStrip, job.columns - column);
  weights.assign(std::min(format.block_size, format.depth - first), {});
  for (size_t k = 0; k < weights.size(); ++k) {
    const float* row = job.weights + (first + k) * job.strides.row + column * job.strides.column;
    for (int64_t j = 0; j < width; ++j) weights[k][j] = row[j * job.strides.column];
  }
  BlockFitter fitter(weights, job.importance + first, format.middle());
  Strip scales = fitter.fit();
  if (has_half_scales) round_to_halves(scales);

  for (int64_t j = 0; j < width; ++j) {
    job.scales[(column + j) * format.blocks() + block] = scales[j];
    uint8_t* row = job.levels + (column + j) * format.row_bytes();
    const float inverse = BlockFitter::inverse(scales[j]);
    for (size_t k = 0; k < weights.size(); ++k) {
      const auto level = static_cast<int>(fitter.steps(weights[k][j] * inverse)) + format.middle();
      const size_t bit = (first + k) * format.bits;
      row[bit / 8] |= level << bit % 8;
    }
  }
}

}  // namespace

void quantize_blocks(const BlockRounding& job, ThreadPool& pool) {
  constexpr int64_t kTaskColumns = 16 * kStrip;
  float largest = 0;
  for (int64_t i = 0; i < job.columns * job.format.depth; ++i)
    largest = std::max(largest, std::abs(job.weights[i]));
  const bool has_half_scales = largest > 1e-2F && largest < 1e4F;
  std::fill_n(job.levels, job.columns * job.format.row_bytes(), 0);
  pool.run(ceil_div(job.columns, kTaskColumns), [&](int64_t task, int) {
    std::vector<Strip> weights;
    const int64_t end = std::min((task + 1) * kTaskColumns, job.columns);
    for (int64_t block = 0; block < job.format.blocks(); ++block) {
      for (int64_t column = task * kTaskColumns; column < end; column += kStrip) {
        quantize_strip(job, block, column, has_half_scales, weights);
      }
    }
  });
}

}  // namespace kiln::cpu
