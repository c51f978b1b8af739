#include "kernels/cpu/cache/static_cache.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/nn/transpose.h"
#include "kernels/cpu/simd/float16.h"

namespace kiln::cpu {
namespace {

/// `count` elements from `first` on, where they lie or else in `scratch`.
const float* as_floats(const std::byte* data, DType dtype, int64_t first, int64_t count,
                       float* scratch) {
  if (dtype == DType::kFloat32) return reinterpret_cast<const float*>(data) + first;
  widen_halves(dtype, reinterpret_cast<const uint16_t*>(data) + first, scratch, count);
  return scratch;
}

}  // namespace

void write_to_cache(const StaticCache& cache, const CacheEntry& entry, DType dtype,
                    int64_t first_head, int64_t position) {
  const auto write = [&](const float* from, int64_t depth, std::byte* data, int64_t head) {
    const int64_t first = ((first_head + head) * cache.capacity + position) * depth;
    if (dtype == DType::kFloat16)
      return narrow_to_float16(from, reinterpret_cast<uint16_t*>(data) + first, depth);
    std::copy_n(from, depth, reinterpret_cast<float*>(data) + first);
  };
  for (int64_t head = 0; head < cache.slot.heads; ++head) {
    write(entry.keys + head * entry.key_stride, cache.slot.key_depth, cache.keys, head);
    write(entry.values + head * entry.value_stride, cache.slot.value_depth, cache.values, head);
  }
}

void attend_to_static_stretch(const StaticCache& cache, const Stretch& stretch,
                              std::span<Query> queries, float* scratch) {
  CachedAttention op = stretch.op;
  op.slot = {0, 1, cache.slot.key_depth, cache.slot.value_depth};
  const CacheSlot& slot = op.slot;
  for (Query& query : queries)
    query.keys = {query.keys.begin - stretch.first_key, query.keys.end - stretch.first_key};
  const int64_t end = std::min(queries.back().keys.end, kStretchKeys);

  std::array<std::byte*, kStretchKeys / kPageTokens> pages{};
  float* widened = scratch + kStretchKeys * slot.head_width();
  for (int64_t key = 0; key < kStretchKeys; key += kPageTokens) {
    float* page = scratch + key * slot.head_width();
    pages[key / kPageTokens] = reinterpret_cast<std::byte*>(page);
    const int64_t count = std::min(end - key, kPageTokens);
    if (count <= 0 || key + count <= queries.front().keys.begin) continue;
    // Stale numbers would be dropped, but subnormal ones are slow.
    if (count < kPageTokens || slot.value_depth < slot.value_stride())
      std::fill_n(page, kPageTokens * slot.head_width(), 0.0F);
    const int64_t entry = stretch.head * cache.capacity + stretch.first_key + key;
    const auto rows = [&](const std::byte* data, int64_t depth) {
      return as_floats(data, stretch.dtype, entry * depth, count * depth, widened);
    };
    transpose_matrix(count, slot.key_depth, rows(cache.keys, slot.key_depth), slot.key_depth, page,
                     kPageTokens);
    const float* values = rows(cache.values, slot.value_depth);
    for (int64_t token = 0; token < count; ++token) {
      std::copy_n(values + token * slot.value_depth, slot.value_depth,
                  page + slot.key_depth * kPageTokens + token * slot.value_stride());
    }
  }
  attend_to_stretch({.op = op,
                     .dtype = DType::kFloat32,
                     .pages = pages,
                     .queries = queries,
                     .bias_length = stretch.bias_length,
                     .partials = stretch.partials,
                     .partial_stride = stretch.partial_stride});
}

}  // namespace kiln::cpu
