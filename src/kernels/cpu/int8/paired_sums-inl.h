// Winograd's inner product, for weights too large for several int16 steps:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row and to a column, so they are computed once for a whole tile.
// That trades half of the multiplications for additions: a gain on Zen and Zen 2, where one port
// multiplies.

#if defined(KILN_INT8_PAIRED_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_INT8_PAIRED_SUMS_INL_H
#undef KILN_INT8_PAIRED_SUMS_INL_H
#else
#define KILN_INT8_PAIRED_SUMS_INL_H
#endif

#include <algorithm>
#include <cstring>

#include "common/base/integer.h"
#include "kernels/cpu/int8/dot-inl.h"
#include "kernels/cpu/int8/microkernel.h"

#if HWY_TARGET == HWY_AVX2

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

class PairedSums {
 public:
  /// Computes the rows that make whole bands, if that is worthwhile, and returns their number.
  static int64_t compute(const IntegerMicrokernelArgs& args) {
    const int64_t segment_depth = round_up(args.a.depth, kDepthGrain);
    const int64_t depth = args.a.segments * segment_depth;
    const int64_t blocks = depth / kInt16StepsDepth;
    const auto is_slow = [](uint8_t int16_steps) { return int16_steps <= 1; };
    if (args.rows < kLeastRows || args.columns <= kPanelWidth || depth < kLeastDepth ||
        2 * std::count_if(args.steps, args.steps + blocks, is_slow) <= blocks) {
      return 0;
    }
    PairedSums sums(args);
    for (int64_t k = 0; k < depth; k += kDepth) {
      sums.quads_ = std::min(kDepth, depth - k) / kQuad;
      sums.widen_rows(k, segment_depth);
      for (int64_t column = 0; column < args.columns; column += kPanelWidth) {
        sums.widen_panel(args.b + column / kPanelWidth * args.panel_stride + k * kPanelWidth);
        for (int64_t row = 0; row < sums.rows_; row += kBandRows)
          sums.add_band(row, column, k == 0);
      }
    }
    return sums.rows_;
  }

 private:
  static constexpr int64_t kDepth = 384;
  static constexpr int kBandRows = 4;
  /// Fewer rows do not repay the widening of the weights.
  static constexpr int64_t kLeastRows = 16;
  static constexpr int64_t kLeastDepth = 96;
  static constexpr int kVectors = kPanelWidth / kLanes;

  /// The even bytes of each quad and the odd ones, as pairs of int16.
  struct Row {
    alignas(32) int32_t even[kDepth / kQuad];
    alignas(32) int32_t odd[kDepth / kQuad];
  };
  struct Weights {
    Ints even, odd;
  };

  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): each buffer is written, then read.
  explicit PairedSums(const IntegerMicrokernelArgs& args)
      : args_(args), rows_(args.rows / kBandRows * kBandRows) {}

  static HWY_INLINE Ints products(Ints a, Ints b) { return {_mm256_madd_epi16(a.raw, b.raw)}; }
  static HWY_INLINE Ints plus(Ints a, Ints b) { return {_mm256_add_epi16(a.raw, b.raw)}; }

  HWY_INLINE void widen_rows(int64_t first, int64_t segment_depth) {
    const Uint8Rows& a = args_.a;
    const int64_t depth = quads_ * kQuad;
    const int64_t first_segment = first / segment_depth, skipped = first % segment_depth;
    const bool is_in_place = skipped + depth <= segment_depth && quads_ % kLanes == 0;
    alignas(32) uint8_t joined[kDepth] = {};
    for (int64_t row = 0; row < rows_; ++row) {
      const uint8_t* const* segment = a.indirection + first_segment * a.stride + row;
      const uint8_t* bytes = is_in_place ? *segment + skipped : joined;
      for (int64_t done = 0, from = skipped; !is_in_place && done < depth; from = 0) {
        const int64_t count = std::min(segment_depth - from, depth - done);
        std::memcpy(joined + done, *segment + from, count);
        done += count;
        if (done < depth) segment += a.stride;
      }
      Ints term = hn::Zero(IntTag());
      for (int64_t q = 0; q < quads_; q += kLanes) {
        const Ints quads = {
            _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes + q * kQuad))};
        const Ints even = hn::And(quads, hn::Set(IntTag(), 0x00FF00FF));
        const Ints odd = {_mm256_srli_epi16(quads.raw, 8)};
        store_ints(even, widened_[row].even + q);
        store_ints(odd, widened_[row].odd + q);
        term = hn::Add(term, products(even, odd));
      }
      row_terms_[row] = hn::GetLane(hn::SumOfLanes(IntTag(), term));
    }
  }

  HWY_INLINE void widen_panel(const int8_t* b) {
    for (Ints& term : column_terms_) term = hn::Zero(IntTag());
    for (int64_t q = 0; q < quads_; ++q, b += kQuad * kPanelWidth) {
      prefetch_to_l2(b, kSumColumns / kPanelWidth * args_.panel_stride);
      for (int j = 0; j < kVectors; ++j) {
        const auto quads = load_quads<1>(b + j * kLanes * kQuad)[0].raw;
        const Weights weights = {{_mm256_srai_epi16(_mm256_slli_epi16(quads, 8), 8)},
                                 {_mm256_srai_epi16(quads, 8)}};
        panel_[q][j] = weights;
        column_terms_[j] = hn::Add(column_terms_[j], products(weights.even, weights.odd));
      }
    }
  }

  HWY_NOINLINE void add_band(int64_t row, int64_t column, bool is_first) const {
    int32_t* output = args_.sums + row * kSumColumns + column;
    Ints sums[kBandRows][kVectors];
    HWY_UNROLL(4)
    for (int i = 0; i < kBandRows; ++i) {
      const int32_t* earlier = is_first ? args_.initial_sums + column : output + i * kSumColumns;
      HWY_UNROLL(2)
      for (int j = 0; j < kVectors; ++j) {
        const Ints terms = hn::Add(column_terms_[j], hn::Set(IntTag(), row_terms_[row + i]));
        sums[i][j] = hn::Sub(load_ints(earlier + j * kLanes), terms);
      }
    }
    const Row* rows = widened_ + row;
    for (int64_t q = 0; q < quads_; ++q) {
      const Weights weights[kVectors] = {panel_[q][0], panel_[q][1]};
      HWY_UNROLL(4)
      for (int i = 0; i < kBandRows; ++i) {
        const Ints even = hn::Set(IntTag(), rows[i].even[q]);
        const Ints odd = hn::Set(IntTag(), rows[i].odd[q]);
        HWY_UNROLL(2)
        for (int j = 0; j < kVectors; ++j) {
          sums[i][j] =
              hn::Add(sums[i][j], products(plus(even, weights[j].odd), plus(odd, weights[j].even)));
          keep_in_order(sums[i][j]);
        }
      }
    }
    HWY_UNROLL(4)
    for (int i = 0; i < kBandRows; ++i) {
      HWY_UNROLL(2)
      for (int j = 0; j < kVectors; ++j)
        store_ints(sums[i][j], output + i * kSumColumns + j * kLanes);
    }
  }

  const IntegerMicrokernelArgs& args_;
  int64_t rows_;
  /// Of the stretch of the sum that the buffers hold.
  int64_t quads_ = 0;
  Row widened_[kSumRows];
  int32_t row_terms_[kSumRows];
  Weights panel_[kDepth / kQuad][kVectors];
  Ints column_terms_[kVectors];
};

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
#endif
