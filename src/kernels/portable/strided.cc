#include "kernels/portable/strided.h"

#include <algorithm>
#include <cstring>

namespace kiln::portable {
namespace {

using Loop = LoopNest::Loop;

/// The side of a transposed tile. Its rows are whole cache lines for all but single bytes.
constexpr int64_t kTile = 32;
/// Shorter runs cost less in a loop than in a call of memcpy.
constexpr int64_t kShortRun = 8;

template <class T>
void copy_plane(Loop rows, Loop columns, T* target, const T* source) {
  const int64_t to_step = columns.strides[0];
  const int64_t from_step = columns.strides[1];
  for (int64_t row = 0; row < rows.count; ++row) {
    T* to = target + row * rows.strides[0];
    const T* from = source + row * rows.strides[1];
    if (to_step == 1 && from_step == 1 && columns.count > kShortRun) {
      std::memcpy(to, from, columns.count * sizeof(T));
    } else {
      for (int64_t i = 0; i < columns.count; ++i) to[i * to_step] = from[i * from_step];
    }
  }
}

/// A tile's rows are too short for the processor to foresee. Asking for those of the next tile
/// saves about a third of the time of a large 2-D transpose on Skylake-SP.
template <class T>
void prefetch_tile_row(const T* row) {
  constexpr int64_t kCacheLine = 64;
  for (int64_t i = 0; i < kTile; i += kCacheLine / sizeof(T)) __builtin_prefetch(row + i);
}

/// For a source that is contiguous along `rows`, and a target that is along `columns`. Tiles pass
/// through a buffer, because lines that lie a power of two apart would evict each other.
template <class T>
void transpose_plane(Loop rows, Loop columns, T* target, const T* source) {
  T tile[kTile][kTile];
  for (int64_t top = 0; top < rows.count; top += kTile) {
    const int64_t height = std::min(kTile, rows.count - top);
    for (int64_t left = 0; left < columns.count; left += kTile) {
      const int64_t width = std::min(kTile, columns.count - left);
      const bool prefetches = height == kTile && left + 2 * kTile <= columns.count;
      for (int64_t column = 0; column < width; ++column) {
        const T* from = source + (left + column) * columns.strides[1] + top;
        if (prefetches) prefetch_tile_row(from + kTile * columns.strides[1]);
        if (height == kTile) {
          std::memcpy(tile[column], from, sizeof(tile[column]));
        } else {
          for (int64_t row = 0; row < height; ++row) tile[column][row] = from[row];
        }
      }
      for (int64_t row = 0; row < height; ++row) {
        T* to = target + (top + row) * rows.strides[0] + left;
        if (prefetches) prefetch_tile_row(to + kTile);
        for (int64_t column = 0; column < width; ++column) to[column] = tile[column][row];
      }
    }
  }
}

}  // namespace

LoopNest::LoopNest(IntsView shape, std::initializer_list<IntsView> strides) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Offsets steps = {};
    for (size_t i = 0; i < strides.size(); ++i) steps[i] = strides.begin()[i][axis];
    add(shape[axis], steps);
  }
}

void LoopNest::add(int64_t count, const Offsets& strides) {
  if (count == 1) return;
  const auto spans = [count](int64_t outer, int64_t inner) { return outer == inner * count; };
  if (depth_ > 0) {
    Loop& last = loops_[depth_ - 1];
    if (std::equal(last.strides.begin(), last.strides.end(), strides.begin(), spans)) {
      last = {last.count * count, strides};
      return;
    }
  }
  KILN_ASSERT(depth_ < kMaxDepth);
  loops_[depth_++] = {count, strides};
}

LoopNest::Loop LoopNest::take(size_t index) {
  const Loop loop = loops_[index];
  std::copy(loops_.begin() + index + 1, loops_.begin() + depth_, loops_.begin() + index);
  --depth_;
  return loop;
}

void LoopNest::for_each(FunctionRef<void(const Offsets&)> body) const {
  int64_t turns = 1;
  for (const Loop& loop : loops()) turns *= loop.count;
  std::array<int64_t, kMaxDepth> position = {};
  Offsets offsets = {};
  for (; turns > 0; --turns) {
    body(offsets);
    for (size_t level = depth_; level-- > 0;) {
      const Loop& loop = loops_[level];
      const int64_t move = position[level] + 1 < loop.count ? 1 : -position[level];
      position[level] += move;
      for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += move * loop.strides[i];
      if (move == 1) break;
    }
  }
}

LoopNest broadcast_loops(IntsView result, IntsView a, IntsView b, IntsView c) {
  const size_t rank = result.size();
  return {result,
          {row_major_strides(result), broadcast_strides(a, rank), broadcast_strides(b, rank),
           broadcast_strides(c, rank)}};
}

void copy_strided(LoopNest loops, DType dtype, void* target, const void* source) {
  const Loop columns = loops.take_innermost();
  const auto outer = loops.loops();
  const auto contiguous = std::find_if(outer.begin(), outer.end(),
                                       [](const Loop& loop) { return loop.strides[1] == 1; });
  const bool transposes =
      columns.strides[0] == 1 && columns.strides[1] > 1 && contiguous != outer.end();
  const Loop rows = transposes ? loops.take(contiguous - outer.begin()) : loops.take_innermost();
  with_opaque_type(dtype, [&]<class T> {
    const auto copy = transposes ? transpose_plane<T> : copy_plane<T>;
    loops.for_each([&](const LoopNest::Offsets& at) {
      copy(rows, columns, static_cast<T*>(target) + at[0], static_cast<const T*>(source) + at[1]);
    });
  });
}

}  // namespace kiln::portable
