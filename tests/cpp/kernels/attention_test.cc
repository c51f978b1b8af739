#include "kernels/cpu/nn/attention.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

void append_row(const AttentionParams& p, int64_t batch, int64_t head, int64_t query,
                std::vector<double>& output) {
  const int64_t kv_head = head / (p.heads / p.kv_heads);
  const AttentionMask& m = p.mask;
  std::vector<double> scores(p.keys);
  double peak = -INFINITY, total = 0;
  for (int64_t key = 0; key < p.keys; ++key) {
    const float *q = p.q.at(batch, head, query), *k = p.k.at(batch, kv_head, key);
    double dot = 0;
    for (int64_t i = 0; i < p.depth; ++i) dot += double{q[i]} * k[i];
    scores[key] = dot * p.scale;
    if (m.data) {
      scores[key] += m.data[batch * m.batch_stride + head * m.head_stride + query * m.query_stride +
                            key * m.key_stride];
    }
    if (p.causal && key > query + p.causal_offset) scores[key] = -INFINITY;
    peak = std::isnan(scores[key]) ? NAN : std::max(peak, scores[key]);
  }
  for (double& score : scores) total += score = std::exp(score - peak);
  for (int64_t i = 0; i < p.value_depth; ++i) {
    double sum = 0;
    for (int64_t key = 0; key < p.keys; ++key) {
      sum += scores[key] / total * p.v.at(batch, kv_head, key)[i];
    }
    output.push_back(peak == -INFINITY && p.zero_masked_rows ? 0 : sum);
  }
}

/// Gives `p` operands laid out as [batch, length, heads, depth], and checks its result.
void expect_attention(AttentionParams p, const AttentionMask& mask = {}) {
  SCOPED_TRACE(fmt::format("{} queries, {} keys, depth {}", p.queries, p.keys, p.depth));
  const auto rows = []<class T>(T* data, int64_t length, int64_t heads, int64_t depth) {
    return HeadRows<T>{data, length * heads * depth, depth, heads * depth};
  };
  const GuardedFloats q(random_floats(p.batch * p.queries * p.heads * p.depth, 1));
  const GuardedFloats k(random_floats(p.batch * p.keys * p.kv_heads * p.depth, 2));
  const GuardedFloats v(random_floats(p.batch * p.keys * p.kv_heads * p.value_depth, 3));
  p.q = rows(static_cast<const float*>(q.data()), p.queries, p.heads, p.depth);
  p.k = rows(static_cast<const float*>(k.data()), p.keys, p.kv_heads, p.depth);
  p.v = rows(static_cast<const float*>(v.data()), p.keys, p.kv_heads, p.value_depth);
  p.mask = mask;
  std::vector<double> expected;
  for (int64_t batch = 0; batch < p.batch; ++batch) {
    for (int64_t query = 0; query < p.queries; ++query) {
      for (int64_t head = 0; head < p.heads; ++head) append_row(p, batch, head, query, expected);
    }
  }
  expect_kernel(expected, p.in_bfloat16 ? 1e-2 : 2e-6, 0, [&](float* y, Workspace& workspace) {
    p.output = rows(y, p.queries, p.heads, p.value_depth);
    attention(p, workspace);
  });
}

TEST(Attention, AwkwardShapes) {
  expect_attention({1, 1, 1, 1, 1, 1, 1});
  expect_attention({1, 2, 2, 7, 0, 4, 4});
  expect_attention({2, 4, 2, 1, 301, 67, 70, 0.3f});
  expect_attention({2, 3, 1, 3, 19, 8, 5, 0.5f});
  expect_attention({1, 3, 3, 16, 16, 32, 32, 0.2f});
  expect_attention({1, 2, 1, 33, 5, 3, 2, -1});
  expect_attention({2, 4, 2, 69, 77, 21, 13, 0.7f});
}

TEST(Attention, InBfloat16) {
  const GuardedFloats mask(random_floats(69 * 77, 4, -3, 3));
  for (AttentionParams p : {AttentionParams{1, 2, 2, 7, 0, 4, 4},
                            {1, 3, 3, 16, 16, 32, 32, 0.2f},
                            {1, 2, 1, 33, 5, 3, 2, -1},
                            {1, 2, 2, 53, 61, 8, 8, 0.5f, true, -1, true},
                            {2, 4, 2, 69, 77, 21, 13, 0.7f}}) {
    p.in_bfloat16 = true;
    expect_attention(p);
    expect_attention(p, {mask.data(), 0, 0, p.keys, 1});
  }
}

TEST(Attention, Causal) {
  for (const int64_t queries : {1, 3, 53}) {
    for (const int64_t offset : {-20, -1, 0, 8, 100}) {
      expect_attention({1, 2, 2, queries, 61, 8, 8, 0.5f, true, offset, offset == -1});
    }
  }
}

TEST(Attention, MaskLayouts) {
  constexpr int64_t kKeys = 29;
  for (const int64_t queries : {2, 37}) {
    const int64_t plane = queries * kKeys;
    const GuardedFloats mask(random_floats(4 * plane, 4, -3, 3));
    const AttentionMask layouts[] = {{mask.data(), 2 * plane, plane, kKeys, 1},
                                     {mask.data(), kKeys, 0, 0, 1},
                                     {mask.data(), 0, plane, 1, queries},
                                     {mask.data(), 0, 0, 1, 0}};
    for (const AttentionMask& layout : layouts) {
      expect_attention({2, 2, 1, queries, kKeys, 6, 6, 0.5f}, layout);
    }
  }
}

TEST(Attention, MaskedRowsFollowTheFormula) {
  constexpr int64_t kKeys = 40;
  for (const int64_t queries : {4, 35}) {
    for (const float hidden : {-FLT_MAX, -INFINITY}) {
      // Causal, but the first query sees nothing, and the third meets a NaN.
      std::vector<float> mask(queries * kKeys);
      for (size_t i = 0; i < mask.size(); ++i) mask[i] = i % kKeys < i / kKeys ? 0 : hidden;
      mask[2 * kKeys + 20] = NAN;
      for (const bool zero : {false, true}) {
        expect_attention({1, 1, 1, queries, kKeys, 6, 6, 0.5f, false, 0, zero},
                         {mask.data(), 0, 0, kKeys, 1});
      }
    }
  }
}

}  // namespace
}  // namespace kiln::cpu
