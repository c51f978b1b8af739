#include "kernels/cpu/nn/ragged_attention.h"

#include <vector>

#include "common/base/shape.h"

namespace kiln::cpu {
namespace {

/// One row's mask at its real positions. Unless those are adjacent, it is copied to `storage`.
AttentionMask mask_at(AttentionMask mask, int64_t row, int64_t heads, const Ints& positions,
                      std::vector<float>& storage) {
  const int64_t count = std::ssize(positions);
  mask.data += row * mask.batch_stride;
  if (positions.back() - positions.front() + 1 == count) {
    mask.data += positions.front() * (mask.query_stride + mask.key_stride);
    return mask;
  }
  const int64_t planes = mask.head_stride ? heads : 1, lines = mask.query_stride ? count : 1;
  storage.reserve(planes * lines * count);
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t line = 0; line < lines; ++line) {
      const float* from =
          mask.data + plane * mask.head_stride + positions[line] * mask.query_stride;
      for (const int64_t key : positions) storage.push_back(from[key * mask.key_stride]);
    }
  }
  mask.data = storage.data();
  mask.head_stride = planes > 1 ? lines * count : 0;
  mask.query_stride = lines > 1 ? count : 0;
  mask.key_stride = 1;
  return mask;
}

}  // namespace

void ragged_attention(const AttentionParams& packed, std::span<const int64_t> slots, int64_t length,
                      Workspace& workspace) {
  if (packed.queries == 0) return;
  std::vector<std::vector<float>> masks(slots.size() / length);
  std::vector<AttentionParams> sequences;
  Ints positions;
  for (int64_t row = 0, first = 0; row < std::ssize(masks); ++row) {
    positions.clear();
    for (int64_t i = 0; i < length; ++i) {
      if (slots[row * length + i] < packed.queries) positions.push_back(i);
    }
    if (positions.empty()) continue;
    AttentionParams& own = sequences.emplace_back(packed);
    own.queries = own.keys = std::ssize(positions);
    for (HeadRows<const float>* rows : {&own.q, &own.k, &own.v}) rows->data = rows->at(0, 0, first);
    own.output.data = own.output.at(0, 0, first);
    own.mask = mask_at(packed.mask, row, packed.heads, positions, masks[row]);
    first += own.queries;
  }
  attention(sequences, workspace);
}

}  // namespace kiln::cpu
