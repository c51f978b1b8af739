#include "kernels/cpu/distance/loops.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/distance/loops.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Rows of a in a tile: as many as the registers hold.
constexpr int kRows = kLanes == 16 ? 8 : 4;
/// A long sum is a sum of runs of this many terms, which slows the growth of its rounding error.
constexpr int64_t kRunLength = 256;
/// A pair is far if its squared distance is above this share of its rows' squared lengths. The
/// product's rounding error then counts at most twice in the distance.
constexpr float kFarShare = 0.25f;
/// For L1, the share of the sum of both rows' magnitudes. Twice the maxima then sum to at most
/// three times the distance.
constexpr float kFarL1Share = 0.5f;
constexpr int64_t kWeightStride = GradientBlock::kMaxColumns;

enum class DistanceTerm : uint8_t { kMagnitude, kSquare, kMaximum };

template <DistanceTerm kTerm>
HWY_INLINE Floats add_term(Floats a, Floats b, Floats sum) {
  if (kTerm == DistanceTerm::kMaximum) return hn::Add(sum, hn::Max(a, b));
  const Floats difference = hn::Sub(a, b);
  return kTerm == DistanceTerm::kMagnitude ? hn::Add(sum, hn::Abs(difference))
                                           : hn::MulAdd(difference, difference, sum);
}

template <DistanceTerm kTerm>
HWY_INLINE float sum_terms(const float* a, const float* b, int64_t k) {
  Floats total = zeros();
  for (int64_t run = 0; run < k; run += kRunLength * kLanes) {
    const int64_t end = std::min(run + kRunLength * kLanes, k);
    Floats even = zeros(), odd = zeros();
    int64_t i = run;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = add_term<kTerm>(load(a + i), load(b + i), even);
      odd = add_term<kTerm>(load(a + i + kLanes), load(b + i + kLanes), odd);
    }
    for_each_vector(end - i, [&](int64_t at, auto part) KILN_SIMD_LAMBDA {
      even = add_term<kTerm>(part.load(a + i + at), part.load(b + i + at), even);
    });
    total = hn::Add(total, hn::Add(even, odd));
  }
  return sum_of_lanes(total);
}

float measure_pair(const RowPairs& pairs, int64_t i, int64_t j) {
  const float* a = pairs.a + i * pairs.k;
  const float* b = pairs.b + j * pairs.k;
  if (pairs.metric == Metric::kL1) return sum_terms<DistanceTerm::kMagnitude>(a, b, pairs.k);
  const float squared = sum_terms<DistanceTerm::kSquare>(a, b, pairs.k);
  return pairs.metric == Metric::kL2 ? std::sqrt(squared) : squared;
}

void measure_pairs(const RowPairs& pairs, float* d, int64_t d_stride) {
  for (int64_t i = 0; i < pairs.m; ++i) {
    for (int64_t j = 0; j < pairs.n; ++j) d[i * d_stride + j] = measure_pair(pairs, i, j);
  }
}

/// The tile whose corner is (row, column). Where rows run out, it repeats the last.
template <DistanceTerm kTerm, int kVectors>
void measure_tile(const RowPairs& pairs, const float* packed_b, int64_t row, int64_t column,
                  float* d, int64_t d_stride) {
  const int64_t k = pairs.k;
  const int64_t height = std::min<int64_t>(kRows, pairs.m - row);
  const float* a[kRows];
  for (int i = 0; i < kRows; ++i) a[i] = pairs.a + (row + std::min<int64_t>(i, height - 1)) * k;
  const float* b = packed_b + column / kPanelWidth * kPanelWidth * k + column % kPanelWidth;
  const int64_t next_vector = kLanes == kPanelWidth ? kPanelWidth * k : kLanes;

  for (int64_t run = 0; run < k; run += kRunLength) {
    const int64_t end = std::min(run + kRunLength, k);
    Floats sums[kRows][kVectors];
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = zeros();
    for (int64_t p = run; p < end; ++p, b += kPanelWidth) {
      Floats others[kVectors];
      HWY_UNROLL(2)
      for (int j = 0; j < kVectors; ++j) others[j] = load(b + j * next_vector);
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) {
        const Floats own = splat(a[i][p]);
        HWY_UNROLL(2)
        for (int j = 0; j < kVectors; ++j) sums[i][j] = add_term<kTerm>(own, others[j], sums[i][j]);
      }
    }
    float tile[kRows][kVectors * kLanes];
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i) {
      store(sums[i / kVectors][i % kVectors], tile[i / kVectors] + i % kVectors * kLanes);
    }
    const bool takes_root = end == k && pairs.metric == Metric::kL2;
    const int64_t width = std::min(kVectors * kLanes, pairs.n - column);
    for (int64_t i = 0; i < height; ++i) {
      float* to = d + (row + i) * d_stride + column;
      for_each_vector(width, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
        Floats sum = load(tile[i] + j);
        if (run > 0) sum = hn::Add(sum, part.load(to + j));
        part.store(takes_root ? hn::Sqrt(sum) : sum, to + j);
      });
    }
  }
}

/// The tiles whose first row is `row`.
template <DistanceTerm kTerm>
void measure_band(const RowPairs& pairs, const float* packed_b, int64_t row, float* d,
                  int64_t d_stride) {
  for (int64_t column = 0; column < pairs.n; column += 2 * kLanes) {
    const auto measure =
        pairs.n - column > kLanes ? measure_tile<kTerm, 2> : measure_tile<kTerm, 1>;
    measure(pairs, packed_b, row, column, d, d_stride);
  }
}

void measure_tiles(const RowPairs& pairs, const float* packed_b, float* d, int64_t d_stride) {
  const auto measure = pairs.metric == Metric::kL1 ? measure_band<DistanceTerm::kMagnitude>
                                                   : measure_band<DistanceTerm::kSquare>;
  for (int64_t row = 0; row < pairs.m; row += kRows) measure(pairs, packed_b, row, d, d_stride);
}

/// 1 where a > b, -1 where a < b, and otherwise 0.
HWY_INLINE Floats sign_of_difference(Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX3
  // A nibble for each class of number: NaN (two kinds), zero, 1, -inf, +inf, negative, positive.
  const __m512i results = _mm512_set1_epi32(static_cast<int>(0xA9A9A888));
  const __m512 difference = hn::Sub(a, b).raw;
  return Floats{_mm512_fixupimm_ps(difference, difference, results, 0)};
#else
  const Ints below = hn::BitCast(IntTag(), hn::VecFromMask(FloatTag(), hn::Lt(a, b)));
  const Ints above = hn::BitCast(IntTag(), hn::VecFromMask(FloatTag(), hn::Gt(a, b)));
  return hn::ConvertTo(FloatTag(), hn::Sub(below, above));
#endif
}

/// One vector's width of a block's b and db, where rows lie side by side.
struct Band {
  int64_t column;
  PartialVector part;
  HWY_ALIGN float b[GradientBlock::kMaxColumns * kLanes];
  HWY_ALIGN float db[GradientBlock::kMaxColumns * kLanes];
};

/// Keeps `kHeight` rows of a and da in registers while the band passes by.
template <bool kIsL1, int kHeight>
HWY_INLINE void add_tile_gradients(const GradientBlock& block, int64_t row, Band& band) {
  const int64_t k = block.pairs.k;
  const int64_t n = block.pairs.n;
  const float* weights = block.weights + row * kWeightStride;
  Floats a[kHeight], da[kHeight];
  HWY_UNROLL(8)
  for (int i = 0; i < kHeight; ++i) {
    a[i] = band.part.load(block.pairs.a + (row + i) * k + band.column);
    da[i] = zeros();
  }
  for (int64_t j = 0; j < n; ++j) {
    const Floats b = load(band.b + j * kLanes);
    Floats db = load(band.db + j * kLanes);
    HWY_UNROLL(8)
    for (int i = 0; i < kHeight; ++i) {
      const Floats weight = splat(weights[i * kWeightStride + j]);
      const Floats slope = kIsL1 ? sign_of_difference(a[i], b) : hn::Sub(a[i], b);
      da[i] = hn::MulAdd(weight, slope, da[i]);
      db = hn::NegMulAdd(weight, slope, db);
    }
    store(db, band.db + j * kLanes);
  }
  HWY_UNROLL(8)
  for (int i = 0; i < kHeight; ++i) {
    float* to = block.operands.da + (row + i) * k + band.column;
    band.part.store(hn::Add(band.part.load(to), da[i]), to);
  }
}

template <bool kIsL1>
void add_weighted_slopes(const GradientBlock& block) {
  const RowPairs& pairs = block.pairs;
  Band band;
  for (band.column = block.depth.begin; band.column < block.depth.end; band.column += kLanes) {
    band.part = {std::min(kLanes, block.depth.end - band.column)};
    for (int64_t j = 0; j < pairs.n; ++j) {
      store(band.part.load(pairs.b + j * pairs.k + band.column), band.b + j * kLanes);
      store(zeros(), band.db + j * kLanes);
    }
    int64_t row = 0;
    for (; row + kRows <= pairs.m; row += kRows) add_tile_gradients<kIsL1, kRows>(block, row, band);
    for (; row < pairs.m; ++row) add_tile_gradients<kIsL1, 1>(block, row, band);
    for (int64_t j = 0; j < pairs.n; ++j) {
      float* to = block.operands.db + j * pairs.k + band.column;
      band.part.store(hn::Add(band.part.load(to), load(band.db + j * kLanes)), to);
    }
  }
}

void add_gradients(const GradientBlock& block) {
  const Metric metric = block.pairs.metric;
  for (int64_t i = 0; i < block.pairs.m; ++i) {
    const int64_t first = i * block.pair_stride;
    for_each_vector(block.pairs.n, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
      Floats weight = part.load(block.operands.g + first + j);
      if (metric == Metric::kSquaredL2) weight = hn::Add(weight, weight);
      if (metric == Metric::kL2) {
        const Floats d = part.load(block.operands.d + first + j);
        weight = hn::IfThenZeroElse(hn::Eq(d, zeros()), hn::Div(weight, d));
      }
      store(weight, block.weights + i * kWeightStride + j);
    });
  }
  metric == Metric::kL1 ? add_weighted_slopes<true>(block) : add_weighted_slopes<false>(block);
}

void find_center(int64_t rows, int64_t k, const float* x, float* center) {
  // The mean of a sample lies nearly as close to the rows as the mean of all.
  const int64_t samples = std::min<int64_t>(rows, 32);
  for_each_vector(k, [&](int64_t p, auto part) KILN_SIMD_LAMBDA {
    Floats sum = zeros();
    for (int64_t i = 0; i < samples; ++i)
      sum = hn::Add(sum, part.load(x + i * rows / samples * k + p));
    const Floats mean = hn::Div(sum, splat(static_cast<float>(samples)));
    part.store(hn::IfThenElseZero(hn::Lt(hn::Abs(mean), splat(kInfinity)), mean), center + p);
  });
}

template <bool kPacks>
void move_rows(int64_t rows, int64_t k, const float* x, const float* center, float* moved,
               float* lengths) {
  for (int64_t i = 0; i < rows; ++i, x += k) {
    const auto place = [&](int64_t p) {
      if (!kPacks) return moved + i * k + p;
      return moved + (p & -kPanelWidth) * rows + i * kPanelWidth + (p & (kPanelWidth - 1));
    };
    if (kPacks && k % kPanelWidth != 0) std::fill_n(place(k & -kPanelWidth), kPanelWidth, 0.0f);
    Floats squares = zeros();
    for_each_vector(k, [&](int64_t p, auto part) KILN_SIMD_LAMBDA {
      prefetch_to_l2(x + p, 4096);
      const Floats difference = hn::Sub(part.load(center + p), part.load(x + p));
      squares = hn::MulAdd(difference, difference, squares);
      part.store(difference, place(p));
    });
    lengths[i] = sum_of_lanes(squares);
  }
}

/// False for NaN, and for infinite lengths.
HWY_INLINE hn::Mask<FloatTag> is_far(Floats distance, Floats lengths, float share = kFarShare) {
  return hn::And(hn::Gt(distance, hn::Mul(lengths, splat(share))),
                 hn::Lt(distance, splat(kInfinity)));
}

/// Calls `visit` with `first` plus each lane that `far` lacks, if that is below `end`.
template <class Visit>
HWY_INLINE void for_each_near(hn::Mask<FloatTag> far, int64_t first, int64_t end,
                              const Visit& visit) {
  if (HWY_LIKELY(hn::AllTrue(FloatTag(), far))) return;
  float flags[kLanes];
  store(hn::IfThenElseZero(far, splat(1)), flags);
  for (int64_t j = first; j < std::min(first + kLanes, end); ++j) {
    if (flags[j - first] == 0) visit(j);
  }
}

struct RowTotals {
  float sum;
  float magnitude;
};

RowTotals totals_of(const float* x, int64_t k) {
  RowTotals totals = {};
  for (int64_t run = 0; run < k; run += kRunLength * kLanes) {
    Floats sum = zeros(), magnitude = zeros();
    for_each_vector(std::min(kRunLength * kLanes, k - run),
                    [&](int64_t p, auto part) KILN_SIMD_LAMBDA {
                      const Floats elements = part.load(x + run + p);
                      sum = hn::Add(sum, elements);
                      magnitude = hn::Add(magnitude, hn::Abs(elements));
                    });
    totals.sum += sum_of_lanes(sum);
    totals.magnitude += sum_of_lanes(magnitude);
  }
  return totals;
}

bool suits_maxima(const RowPairs& pairs) {
  constexpr int64_t kSamples = 32, kMostNear = 2;
  if (pairs.metric != Metric::kL1 || pairs.k < 64 || std::min(pairs.m, pairs.n) < 64) return false;
  int64_t near = 0;
  for (int64_t sample = 0; sample < kSamples && near <= kMostNear; ++sample) {
    // The rows of b come in another order, as a and b are often the same.
    const int64_t i = sample * pairs.m / kSamples;
    const int64_t j = (sample * 13 + 5) % kSamples * pairs.n / kSamples;
    const float magnitudes = totals_of(pairs.a + i * pairs.k, pairs.k).magnitude +
                             totals_of(pairs.b + j * pairs.k, pairs.k).magnitude;
    near += !(measure_pair(pairs, i, j) > kFarL1Share * magnitudes);
  }
  return near <= kMostNear;
}

void measure_by_maxima(const RowPairs& pairs, const float* packed_b, float* d, int64_t d_stride) {
  const int64_t n = pairs.n, k = pairs.k;
  float b_sums[kMaxPackedColumns], b_magnitudes[kMaxPackedColumns];
  for (int64_t j = 0; j < n; ++j) {
    const RowTotals totals = totals_of(pairs.b + j * k, k);
    b_sums[j] = totals.sum;
    b_magnitudes[j] = totals.magnitude;
  }
  for (int64_t i = 0; i < pairs.m; ++i) {
    if (i % kRows == 0) measure_band<DistanceTerm::kMaximum>(pairs, packed_b, i, d, d_stride);
    const RowTotals own = totals_of(pairs.a + i * k, k);
    float* row = d + i * d_stride;
    for_each_vector(n, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
      const Floats sums = hn::Add(splat(own.sum), part.load(b_sums + j));
      const Floats magnitudes = hn::Add(splat(own.magnitude), part.load(b_magnitudes + j));
      const Floats distance = hn::MulSub(splat(2), part.load(row + j), sums);
      part.store(distance, row + j);
      for_each_near(is_far(distance, magnitudes, kFarL1Share), j, n,
                    [&](int64_t near)
                        KILN_SIMD_LAMBDA { row[near] = measure_pair(pairs, i, near); });
    });
  }
}

/// For positive, finite `x`. Newton's method is several times as quick as AVX-512's own root, and
/// its last step rounds as that does, but for rare near-ties.
HWY_INLINE Floats positive_root(Floats x) {
#if HWY_TARGET == HWY_AVX3
  const Floats estimate = hn::ApproximateReciprocalSqrt(x);
  const Floats root = hn::Mul(x, estimate), half_inverse = hn::Mul(splat(0.5f), estimate);
  const Floats error = hn::NegMulAdd(root, half_inverse, splat(0.5f));
  const Floats closer = hn::MulAdd(root, error, root);
  return hn::MulAdd(hn::NegMulAdd(closer, closer, x), half_inverse, closer);
#else
  return hn::Sqrt(x);
#endif
}

void finish_products(const RowPairs& pairs, SquaredLengths lengths, float* d, int64_t d_stride) {
  const int64_t n = pairs.n;
  const bool takes_root = pairs.metric == Metric::kL2;
  for (int64_t i = 0; i < pairs.m; ++i, d += d_stride) {
    const Floats own = splat(lengths.a[i]);
    for_each_vector(n, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
      const Floats both = hn::Add(own, part.load(lengths.b + j));
      const Floats squared = hn::NegMulAdd(splat(2), part.load(d + j), both);
      part.store(takes_root ? positive_root(squared) : squared, d + j);
      for_each_near(is_far(squared, both), j, n,
                    [&](int64_t near) KILN_SIMD_LAMBDA { d[near] = measure_pair(pairs, i, near); });
    });
  }
}

HWY_NOINLINE void add_pair_gradients(const GradientBlock& block, int64_t i, int64_t j) {
  const auto& [g, d, da, db] = block.operands;
  const int64_t pair = i * block.pair_stride + j;
  if (d[pair] == 0) return;
  const Floats weight = splat(g[pair] / d[pair]);
  const int64_t own = i * block.pairs.k + block.depth.begin;
  const int64_t other = j * block.pairs.k + block.depth.begin;
  const float *a = block.pairs.a + own, *b = block.pairs.b + other;
  float *to_a = da + own, *to_b = db + other;
  for_each_vector(block.depth.size(), [&](int64_t p, auto part) KILN_SIMD_LAMBDA {
    const Floats slope = hn::Sub(part.load(a + p), part.load(b + p));
    part.store(hn::MulAdd(weight, slope, part.load(to_a + p)), to_a + p);
    part.store(hn::NegMulAdd(weight, slope, part.load(to_b + p)), to_b + p);
  });
}

void weigh_far_pairs(const GradientBlock& block, SquaredLengths lengths, float* row_sums,
                     float* column_sums) {
  const int64_t n = block.pairs.n;
  const uintptr_t rows_ahead = 2 * block.pair_stride * sizeof(float);
  for (int64_t i = 0; i < block.pairs.m; ++i) {
    const float* g = block.operands.g + i * block.pair_stride;
    const float* d = block.operands.d + i * block.pair_stride;
    float* weights = block.weights + i * kWeightStride;
    const Floats own = splat(lengths.a[i]);
    Floats sum = zeros();
    for_each_vector(n, [&](int64_t j, auto part) KILN_SIMD_LAMBDA {
      prefetch_to_l2(g + j, rows_ahead);
      prefetch_to_l2(d + j, rows_ahead);
      const Floats distance = part.load(d + j);
      const auto far = is_far(hn::Mul(distance, distance), hn::Add(own, part.load(lengths.b + j)));
      const Floats weight = hn::IfThenElseZero(far, hn::Div(part.load(g + j), distance));
      store(weight, weights + j);
      sum = hn::Add(sum, weight);
      part.store(hn::Add(part.load(column_sums + j), weight), column_sums + j);
      for_each_near(far, j, n,
                    [&](int64_t near) KILN_SIMD_LAMBDA { add_pair_gradients(block, i, near); });
    });
    row_sums[i] += sum_of_lanes(sum);
  }
}

void add_scaled_rows(int64_t rows, int64_t k, IndexRange depth, const float* factors,
                     const float* x, const float* center, float* y) {
  x += depth.begin, y += depth.begin, center += depth.begin;
  for (int64_t i = 0; i < rows; ++i, x += k, y += k) {
    const Floats factor = splat(factors[i]);
    for_each_vector(depth.size(), [&](int64_t p, auto part) KILN_SIMD_LAMBDA {
      const Floats moved = hn::Sub(part.load(x + p), part.load(center + p));
      part.store(hn::MulAdd(factor, moved, part.load(y + p)), y + p);
    });
  }
}

}  // namespace

const DistanceLoops* target_distance_loops() {
  static constexpr DistanceLoops kLoops = {measure_pairs,     measure_tiles,   suits_maxima,
                                           measure_by_maxima, add_gradients,   find_center,
                                           move_rows<false>,  move_rows<true>, finish_products,
                                           weigh_far_pairs,   add_scaled_rows};
  return &kLoops;
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

const DistanceLoops& distance_loops() { return *KILN_DISPATCH(target_distance_loops)(); }

}  // namespace kiln::cpu
#endif
