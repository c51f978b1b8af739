#pragma once

#include <cstdint>

// Help for the address arithmetic of unrolled loops.

namespace kiln::cpu {

/// Moves `pointer` by `step`, and hides the result from the optimizer. Left alone, it computes the
/// addresses of all the unrolled steps in advance, and then has to spill them.
template <class T>
[[gnu::always_inline]] inline void advance(T*& pointer, int64_t step) {
  pointer += step;
  asm volatile("" : "+r"(pointer));
}

// NOLINTBEGIN(performance-no-int-to-ptr): pointer arithmetic may not leave its array.
/// The address is `bytes` past `base`, and may lie beyond any array.
[[gnu::always_inline]] inline void prefetch_to_l1(const void* base, uintptr_t bytes = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + bytes));
}

[[gnu::always_inline]] inline void prefetch_to_l2(const void* base, uintptr_t bytes = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + bytes), 0, 2);
}

/// For what is read once, and need not stay in any cache.
[[gnu::always_inline]] inline void prefetch_once(const void* base, uintptr_t bytes = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + bytes), 0, 0);
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace kiln::cpu
