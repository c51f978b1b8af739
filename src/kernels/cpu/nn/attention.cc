#include "kernels/cpu/nn/attention.h"

#include <algorithm>
#include <array>

#include "common/op_defs/linear.h"
#include "kernels/cpu/nn/transpose.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/attention.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/bfloat16-inl.h"
#include "kernels/cpu/simd/fold-inl.h"
#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

// A block of queries is computed transposed, with one query in each lane. Both matmuls then take
// K and V one element at a time from where they lie, and the softmax never crosses lanes.

/// A register tile is `kTileRows` keys or output features by up to `kMaxVectors` of queries.
constexpr int kMaxVectors = 3;
constexpr int kTileRows = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 8 : 4;

/// Weights below exp(this) are zero. They are far too small to change a sum whose largest weight
/// is 1, and their products with the values could be subnormal, which is slow.
constexpr float kCutoff = -60;

/// Multiply-adds that are worth waking another thread for (Skylake-SP).
constexpr int64_t kGrain = 100'000;

/// Up to this length the operands are likely to be in the L2 cache, and prefetching only costs.
constexpr int64_t kCachedKeys = 32;

/// Some consecutive queries of one head.
struct QueryBlock {
  int64_t queries;
  int64_t later_queries;  ///< How many follow in the head.
  bool starts_head;
  bool has_next_head;  ///< Of keys and values, in the same sequence.
  int64_t keys;        ///< How many the last query sees.
  int64_t diagonal;    ///< Query i of the block sees the keys up to `diagonal + i`.
  const float* q;
  const float* k;
  const float* v;
  const float* mask;
  float* output;
};

QueryBlock locate(const AttentionParams& p, int64_t batch, int64_t head, int64_t query,
                  int64_t count) {
  const int64_t kv_head = p.heads == p.kv_heads ? head : head / (p.heads / p.kv_heads);
  const int64_t diagonal =
      p.causal ? query + std::clamp(p.causal_offset, -p.queries, p.keys) : p.keys;
  const AttentionMask& m = p.mask;
  return {count,
          p.queries - query - count,
          query == 0,
          kv_head + 1 < p.kv_heads,
          std::clamp<int64_t>(diagonal + count, 0, p.keys),
          diagonal,
          p.q.at(batch, head, query),
          p.k.at(batch, kv_head),
          p.v.at(batch, kv_head),
          m.data ? m.data + batch * m.batch_stride + head * m.head_stride + query * m.query_stride
                 : nullptr,
          p.output.at(batch, head, query)};
}

/// What to subtract from the scores. If all are -inf, their weights come out as zeros.
HWY_INLINE Floats shift_for(Floats peak) {
  return hn::IfThenZeroElse(hn::Eq(peak, splat(-kInfinity)), peak);
}

HWY_INLINE Floats normalizer(const AttentionParams& p, Floats sum) {
  const Floats if_masked = p.zero_masked_rows || p.keys == 0 ? zeros() : hn::NaN(FloatTag());
  return hn::IfThenElse(hn::Eq(sum, zeros()), if_masked, hn::Div(splat(1), sum));
}

/// Rows that are needed next, to be fetched a few at a time during a matmul. They lie too far
/// apart for the processor to do it unasked.
struct RowPrefetcher {
  const float* row;
  int64_t stride;
  int64_t length;
  int64_t rows;

  HWY_INLINE void fetch(int64_t count) {
    constexpr int64_t kFloatsPerLine = kAlignment / sizeof(float);
    for (; count > 0 && rows > 0; --count, --rows, row += stride) {
      for (int64_t i = 0; i < length; i += kFloatsPerLine) __builtin_prefetch(row + i, 0, 2);
    }
  }
};

/// c = (a b) * factors, plus the old c if `accumulate`. The rows of `b` and `c` are dense, and have
/// one column for each query of the block.
struct BlockMatmul {
  const float* a;
  int64_t a_stride;
  int64_t depth;
  const float* b;
  const float* factors;  ///< One for each column.
  float* c;
  bool accumulate;
  /// Whether an old element of `kHidingMask` or less stays, times `hidden_scale`.
  bool keeps_hidden = false;
  float hidden_scale = 1;
};

template <class Product, int kRows, int kVectors, bool kTransposeA>
HWY_INLINE void multiply_tile(const BlockMatmul& p, int64_t first_row) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t row_step = kTransposeA ? 1 : p.a_stride, depth_step = kTransposeA ? p.a_stride : 1;
  Floats sums[kRows][kVectors];
  for (int row = 0; row < kRows; ++row) {
    for (int i = 0; i < kVectors; ++i) sums[row][i] = zeros();
  }
  const float* a = p.a + first_row * row_step;
  for (const float *b = p.b, *end = b + p.depth * kWidth; b != end; b += kWidth, a += depth_step) {
    if (kTransposeA) __builtin_prefetch(a + kTileRows * depth_step);
    Floats right[kVectors];
    for (int i = 0; i < kVectors; ++i) right[i] = load(b + i * kLanes);
    HWY_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const Floats left = splat(a[row * row_step]);
      for (int i = 0; i < kVectors; ++i) sums[row][i] = Product::add(sums[row][i], left, right[i]);
    }
  }
  HWY_UNROLL(8)
  for (int row = 0; row < kRows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < kVectors; ++i) {
      float* c = p.c + (first_row + row) * kWidth + i * kLanes;
      const Floats factor = load(p.factors + i * kLanes);
      const Floats old = p.accumulate ? load(c) : zeros();
      const Floats result = hn::MulAdd(sums[row][i], factor, old);
      const bool may_keep = !kTransposeA && p.keeps_hidden;
      store(may_keep ? hn::IfThenElse(hn::Le(old, splat(kHidingMask)),
                                      hn::Mul(old, splat(p.hidden_scale)), result)
                     : result,
            c);
    }
  }
}

template <class Product, int kVectors, bool kTransposeA>
HWY_NOINLINE void multiply(const BlockMatmul p, int64_t rows, RowPrefetcher first,
                           RowPrefetcher second) {
  int64_t row = 0;
  for (; row + kTileRows <= rows; row += kTileRows) {
    first.fetch(kTileRows), second.fetch(kTileRows);
    multiply_tile<Product, kTileRows, kVectors, kTransposeA>(p, row);
  }
  for (; row + 3 <= rows; row += 3) multiply_tile<Product, 3, kVectors, kTransposeA>(p, row);
  for (; row < rows; ++row) multiply_tile<Product, 1, kVectors, kTransposeA>(p, row);
}

/// Writes the block's mask as [keys, width].
void transpose_mask(const AttentionMask& mask, const QueryBlock& block, int64_t width,
                    float* scores) {
  if (mask.query_stride == 0) {
    for (int64_t key = 0; key < block.keys; ++key) {
      const Floats value = splat(block.mask[key * mask.key_stride]);
      for (int64_t i = 0; i < width; i += kLanes) store(value, scores + key * width + i);
    }
    return;
  }
  if (block.queries < width) std::fill_n(scores, block.keys * width, 0.0f);
  if (mask.key_stride == 1) {
    return transpose_matrix(block.queries, block.keys, block.mask, mask.query_stride, scores,
                            width);
  }
  for (int64_t key = 0; key < block.keys; ++key) {
    for (int64_t i = 0; i < block.queries; ++i) {
      scores[key * width + i] = block.mask[i * mask.query_stride + key * mask.key_stride];
    }
  }
}

void hide_future_keys(const QueryBlock& block, int64_t width, float* scores) {
  for (int64_t key = std::max<int64_t>(block.diagonal + 1, 0); key < block.keys; ++key) {
    for_each_vector(key - block.diagonal, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      part.store(splat(-kInfinity), scores + key * width + i);
    });
  }
}

/// Turns scores into weights that are not yet normalized, and writes the factors that would do it.
/// Returns the number of keys, less the trailing ones to which no query gives weight.
template <int kVectors>
KILN_INTERLEAVE int64_t weigh_keys(const AttentionParams& p, int64_t keys, float* scores,
                                   float* factors) {
  const auto at = [=](int64_t key, int i)
                      KILN_SIMD_LAMBDA { return scores + (key * kVectors + i) * kLanes; };
  Floats shifts[kVectors], sums[kVectors];
  for (int i = 0; i < kVectors; ++i) shifts[i] = splat(-kInfinity), sums[i] = zeros();
  for (int64_t key = 0; key < keys; ++key) {
    for (int i = 0; i < kVectors; ++i) shifts[i] = hn::Max(shifts[i], load(at(key, i)));
  }
  for (Floats& shift : shifts) shift = shift_for(shift);

  for (; keys > 0; --keys) {
    bool weightless = true;
    for (int i = 0; i < kVectors; ++i) {
      const Floats shifted = hn::Sub(load(at(keys - 1, i)), shifts[i]);
      weightless &= hn::AllTrue(FloatTag(), hn::Lt(shifted, splat(kCutoff)));
    }
    if (!weightless) break;
  }
  for (int64_t key = 0; key < keys; ++key) {
    Floats weights[kVectors];
    HWY_UNROLL(4)
    for (int i = 0; i < kVectors; ++i) {
      weights[i] = exp_or_zero(hn::Sub(load(at(key, i)), shifts[i]), kCutoff);
    }
    for (int i = 0; i < kVectors; ++i) {
      store(weights[i], at(key, i));
      sums[i] = hn::Add(sums[i], weights[i]);
    }
  }
  for (int i = 0; i < kVectors; ++i) store(normalizer(p, sums[i]), factors + i * kLanes);
  return keys;
}

template <int kVectors>
void attend_block(const AttentionParams& p, const QueryBlock& block, float* scratch) {
  constexpr int64_t kWidth = kVectors * kLanes;
  float* scores = scratch;
  float* features = scratch + p.keys * kWidth;  // The queries, and later the output.
  HWY_ALIGN float factors[kWidth];

  if (block.queries < kWidth) std::fill_n(features, p.depth * kWidth, 0.0f);
  transpose_matrix(block.queries, p.depth, block.q, p.q.row_stride, features, kWidth);
  if (block.mask) transpose_mask(p.mask, block, kWidth, scores);
  std::fill_n(factors, kWidth, p.scale);
  const bool prefetch = p.keys > kCachedKeys;
  const int64_t cold_keys = prefetch && block.starts_head ? block.keys : 0;
  multiply<FloatProduct, kVectors, false>(
      {block.k, p.k.row_stride, p.depth, features, factors, scores, block.mask != nullptr,
       p.mask.hides, p.mask.hidden_scale},
      block.keys,
      {block.k + kTileRows * p.k.row_stride, p.k.row_stride, p.depth, cold_keys - kTileRows},
      {block.v, p.v.row_stride, p.value_depth, cold_keys});
  hide_future_keys(block, kWidth, scores);

  const int64_t keys = weigh_keys<kVectors>(p, block.keys, scores, factors);
  multiply<FloatProduct, kVectors, true>(
      {block.v, p.v.row_stride, keys, scores, factors, features, false}, p.value_depth,
      {block.output, p.output.row_stride, p.value_depth, prefetch ? block.queries : 0},
      {block.q + block.queries * p.q.row_stride, p.q.row_stride, p.depth,
       prefetch ? block.later_queries : 0});
  transpose_matrix(p.value_depth, block.queries, features, kWidth, block.output,
                   p.output.row_stride);
}

/// A head's keys and values in bfloat16, which a worker keeps for the head's next block.
struct PairedHead {
  /// [keys, pairs along the depth], and then [pairs of keys, value depth].
  Pair* pairs;
  const float* k = nullptr;
  const float* v = nullptr;

  static int64_t size(const AttentionParams& p) {
    return p.keys * pair_count(p.depth) + pair_count(p.keys) * p.value_depth;
  }
};

#ifdef KILN_HAS_NATIVE_PAIRS

/// As `attend_block`.
template <int kVectors>
void attend_in_pairs(const AttentionParams& p, const QueryBlock& block, float* scratch,
                     PairedHead& head) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t depth = pair_count(p.depth);
  Pair* values = head.pairs + p.keys * depth;
  if (head.k != block.k || head.v != block.v) {
    round_to_pairs(p.keys, p.depth, block.k, p.k.row_stride, head.pairs, depth);
    pair_rows<NativePairs>(p.keys, p.value_depth, block.v, p.v.row_stride, values);
    head.k = block.k, head.v = block.v;
  }
  float* scores = scratch;
  float* features = scratch + p.keys * kWidth;
  Pair* queries = features + depth * kWidth;
  HWY_ALIGN float factors[kWidth];

  round_to_pairs(block.queries, p.depth, block.q, p.q.row_stride, queries, depth);
  if (block.queries < kWidth) std::fill_n(features, depth * kWidth, 0.0f);
  transpose_matrix(block.queries, depth, queries, depth, features, kWidth);
  if (block.mask) transpose_mask(p.mask, block, kWidth, scores);
  std::fill_n(factors, kWidth, p.scale);
  // The last block of a head fetches the next one's keys and values.
  const int64_t next_keys =
      p.keys > kCachedKeys && block.later_queries == 0 && block.has_next_head ? p.keys : 0;
  multiply<NativePairs, kVectors, false>(
      {head.pairs, depth, depth, features, factors, scores, block.mask != nullptr, p.mask.hides,
       p.mask.hidden_scale},
      block.keys, {block.k + (next_keys ? p.k.head_stride : 0), p.k.row_stride, p.depth, next_keys},
      {block.v + (next_keys ? p.v.head_stride : 0), p.v.row_stride, p.value_depth, next_keys});
  hide_future_keys(block, kWidth, scores);

  const int64_t keys = weigh_keys<kVectors>(p, block.keys, scores, factors);
  pair_rows<NativePairs>(keys, kWidth, scores, kWidth, scores);
  multiply<NativePairs, kVectors, true>(
      {values, p.value_depth, pair_count(keys), scores, factors, features, false}, p.value_depth,
      {block.output, p.output.row_stride, p.value_depth, block.queries},
      {block.q + block.queries * p.q.row_stride, p.q.row_stride, p.depth, block.later_queries});
  transpose_matrix(p.value_depth, block.queries, features, kWidth, block.output,
                   p.output.row_stride);
}

#endif

template <int kVectors>
HWY_INLINE void mix_values(const float* weights, int64_t keys, const float* v, int64_t stride,
                           Floats factor, float* output, auto part) {
  Floats sums[kVectors];
  for (Floats& sum : sums) sum = zeros();
  for (int64_t key = 0; key < keys; ++key, v += stride) {
    for (int i = 0; i < kVectors; ++i) {
      sums[i] = hn::MulAdd(splat(weights[key]), part.load(v + i * kLanes), sums[i]);
    }
  }
  for (int i = 0; i < kVectors; ++i) part.store(hn::Mul(sums[i], factor), output + i * kLanes);
}

/// For a block of one query, with vectors along the depth.
void attend_row(const AttentionParams& p, const QueryBlock& block, float* scores) {
  constexpr int64_t kKeysAhead = 8;
  RowPrefetcher keys = {block.k, p.k.row_stride, p.depth, block.keys};
  RowPrefetcher values = {block.v, p.v.row_stride, p.value_depth, block.keys};
  keys.fetch(kKeysAhead);
  float peak = -kInfinity;
  for (int64_t key = 0; key < block.keys; ++key) {
    keys.fetch(1), values.fetch(1);
    const float* k = block.k + key * p.k.row_stride;
    Floats dot = zeros();
    for_each_vector(p.depth, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
      dot = hn::MulAdd(part.load(block.q + i), part.load(k + i), dot);
    });
    const float mask = block.mask ? block.mask[key * p.mask.key_stride] : 0;
    scores[key] = p.mask.hides && mask <= kHidingMask ? mask * p.mask.hidden_scale
                                                      : sum_of_lanes(dot) * p.scale + mask;
    peak = std::max(peak, scores[key]);
  }
  const float sum = fold_line<SumFold>(block.keys, [=](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const Floats shifted = hn::Sub(part.load(scores + i), shift_for(splat(peak)));
    const Floats weight = exp_or_zero(shifted, kCutoff);
    part.store(weight, scores + i);
    return weight;
  });

  const Floats factor = normalizer(p, splat(sum));
  constexpr int kVectors = 4;
  int64_t done = 0;
  for (; done + kVectors * kLanes <= p.value_depth; done += kVectors * kLanes) {
    mix_values<kVectors>(scores, block.keys, block.v + done, p.v.row_stride, factor,
                         block.output + done, WholeVector());
  }
  for_each_vector(p.value_depth - done, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    mix_values<1>(scores, block.keys, block.v + done + i, p.v.row_stride, factor,
                  block.output + done + i, part);
  });
}

/// How each head's queries are cut into blocks, which are the tasks.
struct QueryCut {
  explicit QueryCut(const AttentionParams& p)
      : by_row(p.queries == 1 || p.queries * 4 <= kLanes),
        unit(by_row ? 1 : kLanes),
        units(ceil_div(p.queries, unit)),
        blocks(by_row ? units : ceil_div(units, kMaxVectors)),
        tasks(p.batch * p.heads * blocks) {}

  int64_t width() const { return ceil_div(units, blocks) * unit; }

  /// A unit is the queries of one vector, or a single query if they would leave most lanes idle.
  bool by_row;
  int64_t unit, units, blocks, tasks;
};

void run_task(const AttentionParams& p, const QueryCut& cut, int64_t task, float* scratch,
              [[maybe_unused]] PairedHead& paired) {
  using Kernel = void (*)(const AttentionParams&, const QueryBlock&, float*);
  constexpr Kernel kByVectors[kMaxVectors] = {attend_block<1>, attend_block<2>, attend_block<3>};
  const int64_t head = task / cut.blocks, index = task % cut.blocks;
  const int64_t first = cut.units * index / cut.blocks, last = cut.units * (index + 1) / cut.blocks;
  const int64_t count = std::min(last * cut.unit, p.queries) - first * cut.unit;
  const QueryBlock block = locate(p, head / p.heads, head % p.heads, first * cut.unit, count);
#ifdef KILN_HAS_NATIVE_PAIRS
  if (p.in_bfloat16 && !cut.by_row && has_features(kPairFeatures)) {
    constexpr std::array kInPairs = {attend_in_pairs<1>, attend_in_pairs<2>, attend_in_pairs<3>};
    return kInPairs[last - first - 1](p, block, scratch, paired);
  }
#endif
  (cut.by_row ? attend_row : kByVectors[last - first - 1])(p, block, scratch);
}

void run_attention(std::span<const AttentionParams> problems, Workspace& workspace) {
  int64_t tasks = 0, floats = 0, pairs = 0, work = 0;
  for (const AttentionParams& p : problems) {
    const QueryCut cut(p);
    tasks += cut.tasks;
    floats = std::max(floats, (p.keys + std::max(p.depth + 1, p.value_depth)) * cut.width());
    if (p.in_bfloat16) pairs = std::max(pairs, PairedHead::size(p));
    work = std::max(work, std::max(cut.width(), kLanes / 4) * p.keys * (p.depth + p.value_depth));
  }
  const PerWorker<float> scratch = workspace.scratch_per_worker<float>(floats);
  const PerWorker<Pair> heads = workspace.scratch_per_worker<Pair>(pairs);
  const auto run_tasks = [&](int64_t begin, int64_t end, int worker) {
    for (auto p = problems.begin(); end > 0; ++p) {
      const QueryCut cut(*p);
      PairedHead paired = {heads[worker]};
      for (int64_t task = std::max<int64_t>(begin, 0); task < std::min(end, cut.tasks); ++task)
        run_task(*p, cut, task, scratch[worker], paired);
      begin -= cut.tasks, end -= cut.tasks;
    }
  };
  workspace.parallel_ranges(tasks, kGrain / (work + 1), run_tasks);
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void attention(const AttentionParams& params, Workspace& workspace) {
  if (params.batch * params.heads * params.queries * params.value_depth == 0) return;
  KILN_ASSERT(params.kv_heads > 0 && params.heads % params.kv_heads == 0);
  attention({&params, 1}, workspace);
}

void attention(std::span<const AttentionParams> problems, Workspace& workspace) {
  KILN_DISPATCH(run_attention)(problems, workspace);
}

}  // namespace kiln::cpu
#endif
