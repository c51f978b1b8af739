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

constexpr int kTileVectors = kLanes == 16 ? 2 : 4;
constexpr int64_t kTileColumns = kTileVectors * kLanes;
constexpr int kTileQueries = kLanes == 16 ? 6 : 3;

/// Adds `depth` terms to a tile of sums, in order, and fetches as much of `next` as it reads of
/// `b`.
template <int kRows, class T>
HWY_INLINE void add_terms(Floats (&sums)[kRows][kTileVectors], const float* const* a, int64_t first,
                          int64_t depth, const T* b, int64_t stride, const T* next) {
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(next) - reinterpret_cast<uintptr_t>(b);
  for (int64_t k = first; k < first + depth; ++k, b += stride) {
    for (size_t byte = 0; byte < kTileColumns * sizeof(T); byte += kAlignment)
      prefetch_to_l2(b, ahead + byte);
    Floats factors[kRows];
    HWY_UNROLL(6)
    for (int i = 0; i < kRows; ++i) factors[i] = splat(a[i][k]);
    HWY_UNROLL(4)
    for (int j = 0; j < kTileVectors; ++j) {
      const Floats column = in_register(load(b + j * kLanes));
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) sums[i][j] = hn::MulAdd(factors[i], column, sums[i][j]);
    }
  }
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
    score<kRows>(q, any, weights);
    for (int i = 0; i < kRows; ++i) {
      exponentiate(stretch_.queries[first + i], seen[i], weights[i], partial(first + i));
      std::fill_n(weighted[i], slot_.value_stride(), 0.0F);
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

  template <int kRows>
  HWY_INLINE void score(const float* const* q, IndexRange range, float* const* scores) const {
    const Floats scale = splat(stretch_.op.scale);
    const int64_t begin = range.begin / kTileColumns * kTileColumns;
    for (int64_t key = begin; key < range.end; key += kTileColumns) {
      Floats sums[kRows][kTileVectors];
      for (auto& row : sums) std::ranges::fill(row, zeros());
      const int64_t lane = key % kPageTokens;
      const T* next =
          key - lane + kPageTokens < range.end ? keys(key + kPageTokens) : values(begin);
      add_terms(sums, q, 0, slot_.key_depth, keys(key) + lane, kPageTokens, next + lane);
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) {
        HWY_UNROLL(4)
        for (int j = 0; j < kTileVectors; ++j)
          store(hn::Mul(sums[i][j], scale), scores[i] + key + j * kLanes);
      }
    }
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
  HWY_NOINLINE void weigh(const float* const* weights, IndexRange range,
                          float* const* weighted) const {
    const int64_t stride = slot_.value_stride();
    for (int64_t key = range.begin; key < range.end;) {
      const int64_t token = key % kPageTokens;
      const int64_t count = std::min(kPageTokens - token, range.end - key);
      const T* next = key + count < range.end ? values(key + kPageTokens) : keys(key + kPageTokens);
      for (int64_t column = 0; column < stride; column += kTileColumns) {
        Floats sums[kRows][kTileVectors];
        HWY_UNROLL(6)
        for (int i = 0; i < kRows; ++i) {
          HWY_UNROLL(4)
          for (int j = 0; j < kTileVectors; ++j)
            sums[i][j] = load(weighted[i] + column + j * kLanes);
        }
        add_terms(sums, weights, key, count, values(key) + token * stride + column, stride,
                  next + column);
        HWY_UNROLL(6)
        for (int i = 0; i < kRows; ++i) {
          HWY_UNROLL(4)
          for (int j = 0; j < kTileVectors; ++j)
            store(sums[i][j], weighted[i] + column + j * kLanes);
        }
      }
      key += count;
    }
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
