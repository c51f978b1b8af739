#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "common/base/function_ref.h"
#include "common/base/tensor_view.h"

namespace kiln::portable {

/// Nested loops that step through up to four tensors at once. Loops of one turn are dropped, and
/// neighbors that every tensor crosses evenly are merged, so the innermost is as long as can be.
class LoopNest {
 public:
  /// One number for each tensor, in elements.
  using Offsets = std::array<int64_t, 4>;

  /// Tile needs two loops for each axis.
  static constexpr size_t kMaxDepth = size_t{2} * kMaxRank;

  struct Loop {
    int64_t count = 1;
    Offsets strides = {};
  };

  LoopNest() = default;
  /// Loops over `shape`, with one list of strides for each tensor.
  LoopNest(IntsView shape, std::initializer_list<IntsView> strides);

  /// Adds a loop inside the others.
  void add(int64_t count, const Offsets& strides);

  /// From the outermost in.
  std::span<const Loop> loops() const { return {loops_.data(), depth_}; }

  /// Removes a loop for the caller to run.
  Loop take(size_t index);
  /// If none is left, gives a loop of one turn.
  Loop take_innermost() { return depth_ == 0 ? Loop() : take(depth_ - 1); }

  void for_each(FunctionRef<void(const Offsets&)> body) const;

 private:
  std::array<Loop, kMaxDepth> loops_;
  size_t depth_ = 0;
};

/// Loops over `result`, which is tensor 0, and over the operands that broadcast to it.
LoopNest broadcast_loops(IntsView result, IntsView a, IntsView b, IntsView c = {});

/// Copies elements to tensor 0 of `loops` from tensor 1, whose strides may be zero or negative.
void copy_strided(LoopNest loops, DType dtype, void* target, const void* source);

inline std::byte* element_at(const TensorView& view, int64_t offset) {
  return view.as<std::byte>() + offset * static_cast<int64_t>(element_size(view.dtype));
}

/// Stands for any element of `kSize` bytes.
template <size_t kSize>
struct Opaque {
  std::byte bytes[kSize];
};

/// Calls `body.template operator()<T>()` with an `Opaque` as large as an element of `dtype`.
template <class Body>
void with_opaque_type(DType dtype, const Body& body) {
  switch (element_size(dtype)) {
    case 1: return body.template operator()<Opaque<1>>();
    case 2: return body.template operator()<Opaque<2>>();
    case 4: return body.template operator()<Opaque<4>>();
    case 8: return body.template operator()<Opaque<8>>();
    default: return body.template operator()<Opaque<16>>();
  }
}

}  // namespace kiln::portable
