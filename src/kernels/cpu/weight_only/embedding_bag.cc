#include "kernels/cpu/weight_only/embedding_bag.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/cpu/simd/float16.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/weight_only/embedding_bag.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Rows come from anywhere in memory, so this many bytes of them are kept on their way. More than a
/// core has buffers for, since each row also waits for its page to be found. Measured on
/// Skylake-SP.
constexpr int64_t kBytesAhead = 4096;
constexpr int64_t kCacheLine = 64;

HWY_INLINE void widen_levels(const EmbeddingBag& op, const uint8_t* row, float* values) {
  float scale = 0;
  float offset = 0;
  const uint8_t* trailer = row + op.stored_width() - EmbeddingBag::kTrailerBytes;
  std::memcpy(&scale, trailer, sizeof scale);
  std::memcpy(&offset, trailer + sizeof scale, sizeof offset);
  const auto real = [&](Ints levels) KILN_SIMD_LAMBDA {
    return hn::MulAdd(to_floats(levels), splat(scale), splat(offset));
  };
  int64_t i = 0;
  if (op.rows == EmbeddingBag::Rows::kBytes) {
    for (; i + kLanes <= op.width; i += kLanes) store(real(load_widened(row + i)), values + i);
    for (; i < op.width; ++i) values[i] = row[i] * scale + offset;
    return;
  }
  for (; i + 2 * kLanes <= op.width; i += 2 * kLanes) {
    const Ints pairs = load_widened(row + i / 2);
    hn::StoreInterleaved2(real(hn::And(pairs, hn::Set(IntTag(), 15))),
                          real(hn::ShiftRight<4>(pairs)), FloatTag(), values + i);
  }
  for (; i < op.width; ++i) values[i] = (row[i / 2] >> i % 2 * 4 & 15) * scale + offset;
}

/// The row itself if it is float32, and otherwise `room`.
HWY_INLINE const float* as_floats(const EmbeddingBag& op, DType dtype, const uint8_t* row,
                                  float* room) {
  if (dtype == DType::kFloat32) return reinterpret_cast<const float*>(row);
  if (dtype == DType::kUint8) {
    widen_levels(op, row, room);
  } else {
    widen_halves(dtype, reinterpret_cast<const uint16_t*>(row), room, op.width);
  }
  return room;
}

void sum_bags(const EmbeddingBag& op, const BagOperands& bags, int64_t first, int64_t last,
              float* room) {
  const auto* table = static_cast<const uint8_t*>(bags.table);
  const int64_t row_bytes = op.stored_width() * element_size(bags.table_dtype);
  const int64_t ahead = ceil_div(kBytesAhead, round_up(row_bytes, kCacheLine));
  const auto prefetch = [&](int64_t at) {
    if (at >= bags.index_count || bags.rows[at] < 0) return;
    const uint8_t* row = table + bags.rows[at] * row_bytes;
    const int64_t bytes = std::min(row_bytes, kBytesAhead);
    for (int64_t i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(row + i, 0, 2);
    __builtin_prefetch(row + bytes - 1, 0, 2);
  };
  for (int64_t i = 0; i < ahead; ++i) prefetch(bags.begins[first] + i);

  for (int64_t bag = first; bag < last; ++bag) {
    float* sums = bags.output + bag * op.width;
    std::fill_n(sums, op.width, 0.0f);
    for (int64_t at = bags.begins[bag]; at < bags.ends[bag];) {
      std::array<const float*, kBagRowsAtOnce> rows;
      std::array<float, kBagRowsAtOnce> weights;
      int64_t count = 0;
      for (; at < bags.ends[bag] && count < kBagRowsAtOnce; ++at) {
        prefetch(at + ahead);
        if (bags.rows[at] < 0) continue;
        rows[count] = as_floats(op, bags.table_dtype, table + bags.rows[at] * row_bytes,
                                room + count * op.width);
        weights[count++] = bags.weights ? bags.weights[at] : 1;
      }
      for_each_vector(op.width, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
        Floats sum = part.load(sums + i);
        for (int64_t row = 0; row < count; ++row) {
          sum = hn::MulAdd(part.load(rows[row] + i), splat(weights[row]), sum);
        }
        part.store(sum, sums + i);
      });
    }
    const auto length = static_cast<float>(bags.ends[bag] - bags.begins[bag]);
    for (int64_t i = 0; op.averages && i < op.width; ++i) sums[i] /= length;
  }
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void embedding_bag(const EmbeddingBag& op, const BagOperands& operands, Workspace& workspace) {
  if (operands.bag_count == 0 || op.width == 0) return;
  // Some ten microseconds of waiting for memory.
  constexpr int64_t kElementsPerTask = 16 * 1024;
  const int64_t per_bag = (operands.index_count / operands.bag_count + 1) * op.width;
  const auto room = workspace.scratch_per_worker<float>(kBagRowsAtOnce * op.width);
  workspace.parallel_ranges(operands.bag_count, ceil_div(kElementsPerTask, per_bag),
                            [&](int64_t begin, int64_t end, int worker) {
                              KILN_DISPATCH(sum_bags)(op, operands, begin, end, room[worker]);
                            });
}

}  // namespace kiln::cpu
#endif
