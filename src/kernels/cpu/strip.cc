#include "kernels/cpu/strip.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/integer.h"
#include "base/memory.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/strip.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// Vectors across a tile: four where there are 32 registers, and two where there are 16.
constexpr int kTileVectors = kLanes == 16 || (HWY_ARCH_ARM_A64 && kLanes > 1) ? 4 : 2;
constexpr int64_t kTileColumns = kTileVectors * kLanes;

/// A tile that spans several panels reads more streams than the L1 prefetcher follows, so it asks
/// for their rows this far ahead. Measured on Skylake-SP.
constexpr int64_t kRowsAhead = kTileColumns > kPanelWidth ? 8 : 0;

/// Where a tile's vector lies in the packed matrix, from the tile's first.
HWY_INLINE int64_t vector_offset(int vector, int64_t panel_stride) {
  return vector * kLanes / kPanelWidth * panel_stride + vector * kLanes % kPanelWidth;
}

/// Prefetches take integers, because they may aim beyond any array.
HWY_INLINE uintptr_t address_of(const float* data) { return reinterpret_cast<uintptr_t>(data); }
HWY_INLINE void prefetch_to_l1(uintptr_t at) { __builtin_prefetch(reinterpret_cast<void*>(at)); }
HWY_INLINE void prefetch_to_l2(uintptr_t at) {
  __builtin_prefetch(reinterpret_cast<void*>(at), 0, 2);
}

/// Shares the prefetching of the upcoming strip among the tiles of this one, so that memory is
/// busy all the while. A tile takes part of one panel, with a prefetch for each step along `k`.
class Lookahead {
 public:
  Lookahead(const Strip& strip, uint32_t tiles)
      : start_(address_of(strip.upcoming ? strip.upcoming : strip.b)),
        panel_bytes_(strip.panel_stride * sizeof(float)),
        panels_(static_cast<uint32_t>(ceil_div(strip.columns, kPanelWidth))) {
    constexpr uint32_t kRowBytes = kPanelWidth * sizeof(float);
    parts_left_ = std::max(tiles / panels_, 1u);
    step_ = strip.upcoming ? (kRowBytes + parts_left_ - 1) / parts_left_ : 0;
    part_bytes_ = step_ * strip.a.segments * strip.a.depth;
  }

  uintptr_t start() const { return start_ + panel_ * panel_bytes_; }
  uintptr_t step() const { return step_; }

  void next_tile() {
    if (++panel_ < panels_) return;
    panel_ = 0;
    if (--parts_left_ == 0) step_ = part_bytes_ = 0;
    start_ += part_bytes_;
  }

 private:
  uintptr_t start_;
  uintptr_t panel_bytes_;
  uintptr_t part_bytes_;
  uintptr_t step_;
  uint32_t panels_;
  uint32_t panel_ = 0;
  uint32_t parts_left_;
};

/// A block of sums. Every loop over it is unrolled, so that it lives in registers.
template <int kRows, int kVectors>
struct Tile {
  Floats sums[kRows][kVectors];

  /// Only the last vector of a row may be partial, with `last_lanes` elements.
  static HWY_INLINE bool is_whole(int vector, int64_t last_lanes) {
    return vector < kVectors - 1 || (kLanes < 16 && last_lanes == kLanes);  // AVX-512 masks freely.
  }

  static HWY_INLINE Floats read(const float* row, int vector, int64_t last_lanes) {
    const float* from = row + vector * kLanes;
    return is_whole(vector, last_lanes) ? load(from) : load_partial(from, last_lanes);
  }

  HWY_INLINE void start(const float* bias, int64_t last_lanes) {
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      const Floats first = bias ? read(bias, j, last_lanes) : zeros();
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) sums[i][j] = first;
    }
  }

  /// Adds the outer product of element `k` of each of `a` with one row of the packed matrix.
  HWY_INLINE void accumulate(const float* const (&a)[kRows], int64_t k, const float* b,
                             int64_t panel_stride) {
    Floats weights[kVectors];
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      const float* from = b + vector_offset(j, panel_stride);
      weights[j] = load(from);
      if (kRowsAhead > 0) prefetch_to_l1(address_of(from) + kRowsAhead * kAlignment);
    }
    HWY_UNROLL(6)
    for (int i = 0; i < kRows; ++i) {
      const Floats factor = splat(a[i][k]);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, weights[j], sums[i][j]);
    }
  }

  /// Adds the residual, clamps and stores. `row` and `column` place the tile in the strip.
  HWY_INLINE void finish(const Strip& strip, int64_t row, int64_t column, int64_t last_lanes) {
    const Epilogue& epilogue = strip.epilogue;
    if (epilogue.residual) {
      const float* residual = epilogue.residual + row * epilogue.residual_stride + column;
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) {
        HWY_UNROLL(4)
        for (int j = 0; j < kVectors; ++j) {
          sums[i][j] =
              hn::Add(sums[i][j], read(residual + i * epilogue.residual_stride, j, last_lanes));
        }
      }
    }
    if (epilogue.clamps()) {
      const Floats lo = splat(epilogue.lo);
      const Floats hi = splat(epilogue.hi);
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) {
        HWY_UNROLL(4)
        for (int j = 0; j < kVectors; ++j) sums[i][j] = clamp(sums[i][j], lo, hi);
      }
    }
    const int64_t stride = strip.c_stride;
    float* c = strip.c + row * stride + column;
    HWY_UNROLL(6)
    for (int i = 0; i < kRows; ++i) {
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) {
        float* to = c + i * stride + j * kLanes;
        is_whole(j, last_lanes) ? store(sums[i][j], to) : store_partial(sums[i][j], to, last_lanes);
      }
    }
  }
};

template <int kRows, int kVectors>
HWY_INLINE void prefetch_tile(const float* corner, int64_t stride) {
  HWY_UNROLL(6)
  for (int i = 0; i < kRows; ++i) {
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors * kLanes; j += kPanelWidth) {
      prefetch_to_l1(address_of(corner + i * stride + j));
    }
  }
}

/// Computes `count` tiles, one below the other.
template <int kRows, int kVectors>
void multiply_tiles(const Strip& strip, int64_t row, int64_t count, int64_t column,
                    Lookahead& lookahead) {
  const LeftOperand& a = strip.a;
  const Epilogue& epilogue = strip.epilogue;
  const int64_t last_lanes = std::min(strip.columns - column - (kVectors - 1) * kLanes, kLanes);
  const int64_t panel_stride = strip.panel_stride;
  for (; count > 0; --count, row += kRows, lookahead.next_tile()) {
    prefetch_tile<kRows, kVectors>(strip.c + row * strip.c_stride + column, strip.c_stride);
    if (epilogue.residual && epilogue.residual != strip.c) {
      prefetch_tile<kRows, kVectors>(epilogue.at(row, column).residual, epilogue.residual_stride);
    }
    Tile<kRows, kVectors> tile;
    tile.start(epilogue.bias ? epilogue.bias + column : nullptr, last_lanes);
    const float* b = strip.b + column;
    uintptr_t ahead = lookahead.start();
    const uintptr_t ahead_step = lookahead.step();
    for (int64_t segment = 0; segment < a.segments; ++segment) {
      // Counting up to zero from the ends of the runs spares a register and a comparison.
      const float* ends[kRows];
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) {
        ends[i] = a.table ? a.table[segment * a.stride + row + i] : a.data + (row + i) * a.stride;
        ends[i] += a.skip + a.depth;
      }
      for (int64_t k = -a.depth; k != 0; ++k, b += kPanelWidth, ahead += ahead_step) {
        prefetch_to_l2(ahead);
        tile.accumulate(ends, k, b, panel_stride);
      }
    }
    tile.finish(strip, row, column, last_lanes);
  }
}

using TilesKernel = void (*)(const Strip&, int64_t, int64_t, int64_t, Lookahead&);

template <int... kIndex>
constexpr auto list_tiles_kernels(std::integer_sequence<int, kIndex...>) {
  return std::array<TilesKernel, sizeof...(kIndex)>{
      multiply_tiles<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

TilesKernel tiles_kernel(int64_t rows, int64_t vectors) {
  static constexpr auto kKernels =
      list_tiles_kernels(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  return kKernels[(rows - 1) * kTileVectors + vectors - 1];
}

void multiply_strip(const Strip& strip) {
  // A tile of one or two rows would stall on its own sums, so the rows are shared out evenly.
  const auto tiles = static_cast<uint32_t>(ceil_div(strip.rows, kTileRows));
  const int64_t low_height = static_cast<uint32_t>(strip.rows) / tiles;
  const int64_t tall_tiles = strip.rows - low_height * tiles;
  for (int64_t column = 0; column < strip.columns; column += kTileColumns) {
    const int64_t vectors = ceil_div(std::min(strip.columns - column, kTileColumns), kLanes);
    Lookahead lookahead(strip, tiles);
    if (tall_tiles > 0) {
      tiles_kernel(low_height + 1, vectors)(strip, 0, tall_tiles, column, lookahead);
    }
    tiles_kernel(low_height, vectors)(strip, tall_tiles * (low_height + 1), tiles - tall_tiles,
                                      column, lookahead);
  }
}

/// Computes one tile's width of a single row. Four interleaved sums hide the adder's latency.
template <int kVectors>
HWY_INLINE void multiply_row_tile(const Strip& strip, int64_t column) {
  constexpr int kWays = 4;
  const int64_t last_lanes = std::min(strip.columns - column - (kVectors - 1) * kLanes, kLanes);
  const float* a = strip.a.data + strip.a.skip;
  const float* b = strip.b + column / kPanelWidth * strip.panel_stride + column % kPanelWidth;
  Tile<1, kVectors> ways[kWays];
  ways[0].start(strip.epilogue.at(0, column).bias, last_lanes);
  HWY_UNROLL(4)
  for (int way = 1; way < kWays; ++way) ways[way].start(nullptr, last_lanes);
  int64_t k = 0;
  for (; k + kWays <= strip.a.depth; k += kWays) {
    HWY_UNROLL(4)
    for (int way = 0; way < kWays; ++way) {
      ways[way].accumulate({a}, k + way, b + (k + way) * kPanelWidth, strip.panel_stride);
    }
  }
  for (; k < strip.a.depth; ++k)
    ways[0].accumulate({a}, k, b + k * kPanelWidth, strip.panel_stride);
  HWY_UNROLL(4)
  for (int j = 0; j < kVectors; ++j) {
    ways[0].sums[0][j] = hn::Add(hn::Add(ways[0].sums[0][j], ways[1].sums[0][j]),
                                 hn::Add(ways[2].sums[0][j], ways[3].sums[0][j]));
  }
  ways[0].finish(strip, 0, column, last_lanes);
}

void multiply_row(const Strip& strip) {
  int64_t column = 0;
  for (; strip.columns - column > kTileColumns - kLanes; column += kTileColumns) {
    multiply_row_tile<kTileVectors>(strip, column);
  }
  for (; column < strip.columns; column += kLanes) multiply_row_tile<1>(strip, column);
}

}  // namespace

const StripKernels* target_strip_kernels() {
  static constexpr StripKernels kKernels = {ceil_div(kTileColumns, kPanelWidth), multiply_strip,
                                            multiply_row};
  return &kKernels;
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

HWY_EXPORT(target_strip_kernels);

const StripKernels& strip_kernels() { return *HWY_DYNAMIC_DISPATCH(target_strip_kernels)(); }

}  // namespace kiln::cpu
#endif
