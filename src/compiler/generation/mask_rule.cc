#include "compiler/generation/mask_rule.h"

#include <algorithm>
#include <cmath>

#include "common/base/convert.h"

namespace kiln::generation {
namespace {

/// The weakest value that exporters hide a key with.
constexpr float kHidden = -1e4F;
/// Keeps differences of masks finite.
constexpr float kLowest = -1e30F;

}  // namespace

MaskRow::MaskRow(const Tensor& mask, int64_t keys)
    : heads(mask.size() / mask.shape().back()), keys(keys), values(to_vector<float>(mask)) {
  for (float& value : values) value = std::max(value, kLowest);
}

float MaskRow::at(int64_t head, int64_t distance) const {
  const int64_t length = std::ssize(values) / heads;
  const float* own = &values[(head + 1) * length - 1];
  return length == 1 ? 0 : own[-distance] - own[0];
}

bool MaskRow::hides(int64_t distance) const {
  for (int64_t head = 0; head < heads; ++head) {
    if (!(at(head, distance) <= kHidden)) return false;
  }
  return true;
}

MaskRule::MaskRule(const MaskRow& row) {
  int64_t length = row.keys;
  while (row.hides(length - 1)) --length;
  if (length < row.keys) window = length;
  const auto repeats = [&](int64_t distance) {
    for (int64_t head = 0; head < row.heads; ++head) {
      if (row.at(head, distance) != row.at(head, distance - 1)) return false;
    }
    return true;
  };
  while (length > 1 && repeats(length - 1)) --length;
  if (length == 1) return;
  bias = Tensor(DType::kFloat32, {row.heads, length});
  for (int64_t i = 0; i < bias->size(); ++i)
    bias->elements<float>()[i] = row.at(i / length, i % length);
}

bool MaskRule::explains(const MaskRow& row) const {
  const int64_t length = bias ? bias->shape()[1] : 1;
  if (bias && bias->shape()[0] != row.heads) return false;
  for (int64_t distance = 0; distance < row.keys; ++distance) {
    if (window > 0 && distance >= window) {
      if (!row.hides(distance)) return false;
      continue;
    }
    for (int64_t head = 0; head < row.heads; ++head) {
      const float expected =
          bias ? bias->elements<float>()[head * length + std::min(distance, length - 1)] : 0;
      // A slope that is laid along the positions, as ALiBi's is, rounds differently for each token.
      if (!(std::abs(row.at(head, distance) - expected) <= 1e-2F + 1e-3F * std::abs(expected)))
        return false;
    }
  }
  return true;
}

}  // namespace kiln::generation
