#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/simd/axis_view.h"
#include "kernels/portable/strided.h"

namespace kiln::cpu {

using portable::LoopNest;

/// As `LoopNest::for_each`, in parallel. A call of `body` handles about `elements`.
template <class Body>
void for_each_turn(const LoopNest& nest, int64_t elements, Workspace& workspace, const Body& body) {
  const std::span<const LoopNest::Loop> loops = nest.loops();
  int64_t turns = 1;
  for (const LoopNest::Loop& loop : loops) turns *= loop.count;
  for_row_ranges(turns, elements, workspace, [&](int64_t begin, int64_t end) {
    std::array<int64_t, LoopNest::kMaxDepth> position;
    LoopNest::Offsets at = {};
    const auto move = [&](size_t level, int64_t by) {
      for (size_t i = 0; i < at.size(); ++i) at[i] += by * loops[level].strides[i];
    };
    int64_t rest = begin;
    for (size_t level = loops.size(); level-- > 0;) {
      position[level] = rest == 0 ? 0 : rest % loops[level].count;
      if (rest != 0) rest /= loops[level].count;
      move(level, position[level]);
    }
    for (; begin < end; ++begin) {
      body(at);
      for (size_t level = loops.size(); level-- > 0; position[level] = 0) {
        const bool goes_on = ++position[level] < loops[level].count;
        move(level, goes_on ? 1 : 1 - position[level]);
        if (goes_on) break;
      }
    }
  });
}

/// Calls `body(offsets, count)` in parallel for pieces of `row`, the loop that was inside `nest`.
template <class Body>
void for_each_row_piece(const LoopNest& nest, const LoopNest::Loop& row, Workspace& workspace,
                        const Body& body) {
  if (!nest.loops().empty()) {
    return for_each_turn(nest, row.count, workspace,
                         [&](const LoopNest::Offsets& at) { body(at, row.count); });
  }
  for_row_ranges(row.count, 1, workspace, [&](int64_t begin, int64_t end) {
    LoopNest::Offsets at = row.strides;
    for (int64_t& offset : at) offset *= begin;
    body(at, end - begin);
  });
}

}  // namespace kiln::cpu
