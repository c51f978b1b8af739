#include <gtest/gtest.h>

#include <cmath>

#include "kernels/cpu/cache/attention.h"
#include "kernels/cpu/cache/static_cache.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

/// Multiples of 1/64, which float16 holds exactly.
std::vector<float> coarse_floats(int64_t count, uint32_t seed) {
  std::vector<float> values = random_floats(count, seed);
  for (float& value : values) value = std::round(value * 64) / 64;
  return values;
}

/// Sequences that all begin with the same keys and values, and have each come so far.
struct CacheCase {
  CachedAttention op;
  int64_t heads;
  DType dtype;
  std::vector<std::pair<int64_t, int64_t>> pasts_and_counts;
  int64_t bias_length = 0;
  bool has_sinks = false;

  static constexpr int64_t kLongest = 640;
  const CacheSlot& slot = op.slot;
  std::vector<float> keys = coarse_floats(kLongest * slot.heads * slot.key_depth, 1);
  std::vector<float> values = coarse_floats(kLongest * slot.heads * slot.value_depth, 2);
  std::vector<float> queries = random_floats(kLongest * heads * slot.key_depth, 3);
  std::vector<float> bias = random_floats(heads * bias_length, 4);
  std::vector<float> sinks = random_floats(heads, 5);

  void expect_row(int64_t position, int64_t end, int64_t head,
                  std::vector<double>& expected) const {
    const int64_t group = head / (heads / slot.heads);
    std::vector<double> sums(slot.value_depth);
    double total = has_sinks ? std::exp(sinks[head]) : 0;
    for (int64_t key = op.window > 0 ? std::max<int64_t>(end - op.window, 0) : 0; key < end;
         ++key) {
      double score = 0;
      for (int64_t d = 0; d < slot.key_depth; ++d) {
        score += op.scale * queries[(position * heads + head) * slot.key_depth + d] *
                 keys[(key * slot.heads + group) * slot.key_depth + d];
      }
      if (op.softcap > 0) score = op.softcap * std::tanh(score / op.softcap);
      if (bias_length > 0)
        score += bias[head * bias_length + std::min(end - 1 - key, bias_length - 1)];
      total += std::exp(score);
      for (int64_t d = 0; d < slot.value_depth; ++d)
        sums[d] += std::exp(score) * values[(key * slot.heads + group) * slot.value_depth + d];
    }
    for (const double sum : sums) expected.push_back(sum / total);
  }

  void check() const {
    const int64_t page_bytes = slot.end() * kPageTokens * element_size(dtype);
    std::vector<std::vector<std::byte>> memory;
    std::vector<std::vector<std::byte*>> pages;
    std::vector<RaggedBatch::Sequence> sequences;
    std::vector<float> q, k, v;
    std::vector<double> expected;
    const size_t entry_bytes =
        pasts_and_counts.size() * slot.heads * kLongest * element_size(dtype);
    std::vector static_keys(entry_bytes * slot.key_depth, std::byte{0xFF});
    std::vector static_values(entry_bytes * slot.value_depth, std::byte{0xFF});
    const StaticCache tensors{slot, static_keys.data(), static_values.data(), kLongest};
    for (const auto& [past, count] : pasts_and_counts) {
      // What has not been written is NaN, and must reach no result.
      std::vector<std::byte*>& own = pages.emplace_back();
      while (std::ssize(own) * kPageTokens < past + count)
        own.push_back(memory.emplace_back(page_bytes, std::byte{0xFF}).data());
      sequences.push_back({count, past, own, past, own});
      for (int64_t position = 0; position < past + count; ++position) {
        const CacheEntry entry{&keys[position * slot.heads * slot.key_depth],
                               &values[position * slot.heads * slot.value_depth], slot.key_depth,
                               slot.value_depth};
        if (position < past) {
          write_to_cache(slot, entry, dtype, own, position);
          write_to_cache(tensors, entry, dtype, (std::ssize(pages) - 1) * slot.heads, position);
          continue;
        }
        std::copy_n(&queries[position * heads * slot.key_depth], heads * slot.key_depth,
                    std::back_inserter(q));
        std::copy_n(entry.keys, slot.heads * slot.key_depth, std::back_inserter(k));
        std::copy_n(entry.values, slot.heads * slot.value_depth, std::back_inserter(v));
        for (int64_t head = 0; head < heads; ++head)
          expect_row(position, op.reads_source ? past : position + 1, head, expected);
      }
    }
    for (const StaticCache* cache : {static_cast<const StaticCache*>(nullptr), &tensors}) {
      if (cache && op.reads_source) continue;
      expect_kernel(expected, 2e-6, 1e-5, [&](float* output, Workspace& workspace) {
        cached_attention(op,
                         {heads, q.data(), op.reads_source ? nullptr : k.data(), v.data(),
                          bias_length > 0 ? bias.data() : nullptr, bias_length, bias_length,
                          has_sinks ? sinks.data() : nullptr, output, cache},
                         {sequences, dtype}, workspace);
      });
    }
  }
};

TEST(CachedAttention, MatchesPlainLoops) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    CacheCase{{{0, 2, 16, 16}, 0.5F}, 2, dtype, {{0, 1}, {0, 35}, {31, 2}}}.check();
    CacheCase{{{48, 2, 10, 40}, 0.3F}, 14, dtype, {{600, 1}, {250, 9}}}.check();
    CacheCase{{{0, 1, 7, 5}, 1}, 50, dtype, {{256, 1}}}.check();
    CacheCase{{{0, 1, 3, 70}, 1}, 1, dtype, {{60, 14}}}.check();
  }
}

TEST(CachedAttention, TakesWindowsCapsBiasesAndSinks) {
  for (const int64_t window : {1, 3, 300}) {
    CacheCase{{{0, 1, 8, 8}, 1, window, 0.7F}, 1, DType::kFloat32,
              {{0, 40}, {250, 12}, {555, 1}},  9, true}
        .check();
  }
}

TEST(CachedAttention, ReadsAllOfASource) {
  CacheCase{{.slot = {0, 2, 8, 8}, .reads_source = true}, 2, DType::kFloat32, {{1, 3}, {300, 1}}}
      .check();
}

TEST(CachedAttention, ALaterTokensNanStaysItsOwn) {
  CacheCase spoiled{{{0, 1, 8, 8}}, 1, DType::kFloat16, {{0, 9}}};
  spoiled.values[4 * 8] = NAN;
  spoiled.keys[7 * 8] = NAN;
  spoiled.check();
}

}  // namespace
}  // namespace kiln::cpu
