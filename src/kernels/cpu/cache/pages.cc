#include "kernels/cpu/cache/pages.h"

namespace kiln::cpu {
namespace {

/// Calls `copy(in_tensor, in_page)` for each element of a row.
template <class T>
void pair_elements(const CacheSlot& slot, int64_t length, T* keys, T* values, Pages pages,
                   auto copy) {
  for (int64_t head = 0; head < slot.heads; ++head) {
    for (int64_t position = 0; position < length; ++position) {
      const int64_t token = position % kPageTokens;
      auto* paged = reinterpret_cast<std::remove_const_t<T>*>(pages[position / kPageTokens]) +
                    (slot.offset + head * slot.head_width()) * kPageTokens;
      for (int64_t i = 0; i < slot.key_depth; ++i) copy(*keys++, paged[i * kPageTokens + token]);
      paged += slot.key_depth * kPageTokens + token * slot.value_stride();
      for (int64_t i = 0; i < slot.value_depth; ++i) copy(*values++, paged[i]);
    }
  }
}

/// `MaybeConst` is `Tensor`, with the constness that its elements are to have.
template <class MaybeConst>
void pair_row(const CacheSlot& slot, MaybeConst& keys, MaybeConst& values, int64_t row, Pages pages,
              auto copy) {
  const int64_t length = keys.shape()[2], before = row * slot.heads * length;
  const auto as = [&]<class Element>(Element) {
    using T = std::conditional_t<std::is_const_v<MaybeConst>, const Element, Element>;
    pair_elements(slot, length, static_cast<T*>(keys.data()) + before * slot.key_depth,
                  static_cast<T*>(values.data()) + before * slot.value_depth, pages, copy);
  };
  keys.dtype() == DType::kFloat32 ? as(float{}) : as(uint16_t{});
}

}  // namespace

void copy_to_pages(const CacheSlot& slot, const Tensor& keys, const Tensor& values, int64_t row,
                   Pages pages) {
  pair_row(slot, keys, values, row, pages, [](auto element, auto& paged) { paged = element; });
}

void copy_from_pages(const CacheSlot& slot, Pages pages, int64_t row, Tensor& keys,
                     Tensor& values) {
  pair_row(slot, keys, values, row, pages, [](auto& element, auto paged) { element = paged; });
}

}  // namespace kiln::cpu
