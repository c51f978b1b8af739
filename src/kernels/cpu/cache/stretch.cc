#include "kernels/cpu/cache/stretch.h"

#include <algorithm>

#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/cache/stretch.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/float16-inl.h"
#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// A tile of sums is some queries by some runs of columns. A run lies within one page.
constexpr int kRunVectors = kLanes == 16 ? 2 : 4;
constexpr int64_t kRunColumns = kRunVectors * kLanes;
constexpr int kTileRuns = kLanes == 16 ? 2 : 1;
constexpr int kTileQueries = kLanes == 16 ? 6 : 3;

/// The first row of a run, and of memory to fetch as it is read.
template <class T>
struct Run {
  const T* now;
  const T* later;
};

/// Adds `depth` terms to a tile of sums, in order.
template <int kRows, int kRuns, class T>
HWY_INLINE void add_terms(Floats (&sums)[kRows][kRuns * kRunVectors], const float* const* a,
                          int64_t first, int64_t depth, const Run<T> (&runs)[kRuns],
                          int64_t stride) {
  for (int64_t k = first, offset = 0; k < first + depth; ++k, offset += stride) {
    Floats factors[kRows];
    HWY_UNROLL(6)
    for (int i = 0; i < kRows; ++i) factors[i] = splat(a[i][k]);
    HWY_UNROLL(4)
    for (int j = 0; j < kRuns * kRunVectors; ++j) {
      const Run<T>& run = runs[j / kRunVectors];
      const int64_t lane = j % kRunVectors * kLanes;
      if (lane * sizeof(T) % kAlignment == 0)
        prefetch_to_l2(run.later, (offset + lane) * sizeof(T));
      const Floats column = in_register(load(run.now + offset + lane));
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) sums[i][j] = hn::MulAdd(factors[i], column, sums[i][j]);
    }
  }
}

/// Calls `visit(row, column, sum)` for each vector of a tile.
template <int kRows, int kVectors, class Visit>
HWY_INLINE void for_each_sum(Floats (&sums)[kRows][kVectors], const Visit& visit) {
  HWY_UNROLL(24)
  for (int i = 0; i < kRows * kVectors; ++i)
    visit(i / kVectors, i % kVectors * kLanes, sums[i / kVectors][i % kVectors]);
}

template <class T>
class StretchReader {
 public:
  explicit StretchReader(const Stretch& stretch) : stretch_(stretch), slot_(stretch.op.slot) {}

  /// Takes `count` queries from `first` on, which is at most `kRows`.
  template <int kRows = kTileQueries>
  void attend(int64_t first, int64_t count) const {
    if constexpr (kRows > 1) {
      if (count < kRows) return attend<kRows - 1>(first, count);
    }
    alignas(kAlignment) float scores[kRows][kStretchKeys];
    const float* q[kRows];
    float* weights[kRows];
    float* weighted[kRows];
    IndexRange seen[kRows], any = {kStretchKeys, 0}, all = {0, kStretchKeys};
    for (int i = 0; i < kRows; ++i) {
      const Query& query = stretch_.queries[first + i];
      q[i] = query.q;
      weights[i] = scores[i];
      weighted[i] = partial(first + i) + PartialSums::kWeighted;
      seen[i] = {within(query.keys.begin), within(query.keys.end)};
      any = {std::min(any.begin, seen[i].begin), std::max(any.end, seen[i].end)};
      all = {std::max(all.begin, seen[i].begin), std::min(all.end, seen[i].end)};
    }
    const int64_t begin = any.begin / kRunColumns * kRunColumns;
    int64_t key = begin;
    for (; key + (kTileRuns - 1) * kRunColumns < any.end; key += kTileRuns * kRunColumns)
      score<kRows, kTileRuns>(q, key, {begin, any.end}, weights);
    if (kTileRuns > 1 && key < any.end) score<kRows, 1>(q, key, {begin, any.end}, weights);
    for (int i = 0; i < kRows; ++i) {
      exponentiate(stretch_.queries[first + i], seen[i], weights[i], partial(first + i));
      for (int64_t column = 0; column < slot_.value_stride(); column += kLanes)
        store(in_register(zeros()), weighted[i] + column);
    }
    // A hidden value may be NaN, so it cannot simply be given a weight of 0.
    if (all.size() <= 0) all = {kStretchKeys, kStretchKeys};
    for (int i = 0; i < kRows; ++i)
      weigh<1>(weights + i, {seen[i].begin, std::min(all.begin, seen[i].end)}, weighted + i);
    weigh<kRows>(weights, all, weighted);
    for (int i = 0; i < kRows; ++i) weigh<1>(weights + i, {all.end, seen[i].end}, weighted + i);
  }

 private:
  int64_t within(int64_t key) const {
    return std::clamp<int64_t>(key - stretch_.first_key, 0, kStretchKeys);
  }
  float* partial(int64_t query) const {
    return stretch_.partials + query * stretch_.partial_stride;
  }

  /// Those of the last page stand in for any beyond it, which are only fetched ahead.
  const T* keys(int64_t key) const {
    const size_t page =
        std::min<size_t>((stretch_.first_key + key) / kPageTokens, stretch_.pages.size() - 1);
    return reinterpret_cast<const T*>(stretch_.pages[page]) +
           (slot_.offset + stretch_.head * slot_.head_width()) * kPageTokens;
  }
  const T* values(int64_t key) const { return keys(key) + slot_.key_depth * kPageTokens; }

  /// Scores one tile, from `first` on, of the keys in `range`.
  template <int kRows, int kRuns>
  HWY_NOINLINE void score(const float* const* q, int64_t first, IndexRange range,
                          float* const* scores) const {
    constexpr int64_t kAhead = kRuns * kPageTokens;
    Run<T> runs[kRuns];
    for (int r = 0; r < kRuns; ++r) {
      const int64_t key = first + r * kRunColumns, lane = key % kPageTokens;
      const T* later = key - lane + kAhead < range.end ? keys(key + kAhead)
                                                       : values(range.begin + r * kPageTokens);
      runs[r] = {keys(key) + lane, later + lane};
    }
    Floats sums[kRows][kRuns * kRunVectors];
    for_each_sum(sums, [](int, int64_t, Floats& sum) KILN_SIMD_LAMBDA { sum = zeros(); });
    add_terms(sums, q, 0, slot_.key_depth, runs, kPageTokens);
    const Floats scale = splat(stretch_.op.scale);
    for_each_sum(sums, [&](int row, int64_t key, Floats& sum) KILN_SIMD_LAMBDA {
      store(hn::Mul(sum, scale), scores[row] + first + key);
    });
  }

  HWY_NOINLINE void exponentiate(const Query& query, IndexRange range, float* scores,
                                 float* sums) const {
    scores += range.begin;
    if (const float cap = stretch_.op.softcap; cap > 0) {
      for_each_vector(range.size(), [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
        part.store(hn::Mul(tanh(hn::Div(part.load(scores + i), splat(cap))), splat(cap)),
                   scores + i);
      });
    }
    const int64_t farthest = query.keys.end - 1 - stretch_.first_key - range.begin;
    for (int64_t i = 0; query.bias && i < range.size(); ++i) {
      scores[i] += query.bias[std::min(farthest - i, stretch_.bias_length - 1)];
    }
    Floats largest = splat(std::numeric_limits<float>::lowest());
    for_each_vector(range.size(), [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      largest = at_least(largest, part.pad(part.load(scores + i), largest));
    });
    sums[PartialSums::kLargest] = max_of_lanes(largest);
    largest = splat(sums[PartialSums::kLargest]);
    Floats total = zeros();
    for_each_vector(range.size(), [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      const Floats weights =
          exp_or_zero(hn::Sub(part.pad(part.load(scores + i), largest), largest));
      part.store(weights, scores + i);
      total = hn::Add(total, part.pad(weights, zeros()));
    });
    sums[PartialSums::kTotal] = sum_of_lanes(total);
  }

  template <int kRows>
  HWY_INLINE void weigh(const float* const* weights, IndexRange range,
                        float* const* weighted) const {
    if (range.size() <= 0) return;
    int64_t column = 0;
    for (; column + kTileRuns * kRunColumns <= slot_.value_stride();
         column += kTileRuns * kRunColumns)
      weigh_tile<kRows, kTileRuns>(weights, range, column, weighted);
    if (kTileRuns > 1 && column < slot_.value_stride())
      weigh_tile<kRows, 1>(weights, range, column, weighted);
  }

  template <int kRows, int kRuns>
  HWY_NOINLINE void weigh_tile(const float* const* weights, IndexRange range, int64_t first,
                               float* const* weighted) const {
    const int64_t stride = slot_.value_stride();
    Floats sums[kRows][kRuns * kRunVectors];
    for_each_sum(sums, [&](int row, int64_t column, Floats& sum)
                           KILN_SIMD_LAMBDA { sum = load(weighted[row] + first + column); });
    for (int64_t key = range.begin; key < range.end;) {
      const int64_t token = key % kPageTokens;
      const int64_t count = std::min(kPageTokens - token, range.end - key);
      const T* now = values(key) + token * stride + first;
      const T* later =
          (key + count < range.end ? values(key + kPageTokens) : keys(key + kPageTokens)) + first;
      Run<T> runs[kRuns];
      for (int r = 0; r < kRuns; ++r) runs[r] = {now + r * kRunColumns, later + r * kRunColumns};
      add_terms(sums, weights, key, count, runs, stride);
      key += count;
    }
    for_each_sum(sums, [&](int row, int64_t column, Floats& sum)
                           KILN_SIMD_LAMBDA { store(sum, weighted[row] + first + column); });
  }

  const Stretch& stretch_;
  const CacheSlot slot_;
};

template <class T>
void attend_in_tiles(const Stretch& stretch) {
  const StretchReader<T> reader(stretch);
  const int64_t count = std::ssize(stretch.queries), tiles = ceil_div(count, kTileQueries);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const IndexRange queries = even_share(count, tiles, tile);
    reader.attend(queries.begin, queries.size());
  }
}

}  // namespace

void attend(const Stretch& stretch) {
  stretch.dtype == DType::kFloat16 ? attend_in_tiles<uint16_t>(stretch)
                                   : attend_in_tiles<float>(stretch);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void attend_to_stretch(const Stretch& stretch) { KILN_DISPATCH(attend)(stretch); }

}  // namespace kiln::cpu
#endif
