// The micro-kernel whose sums are float32 in registers. Compiled once for each target.
//
// `Product::add(sums, a, b)` adds the lanes' products. A lane holds a float, or a `Pair`.

#if defined(KILN_GEMM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_GEMM_TILES_INL_H
#undef KILN_GEMM_TILES_INL_H
#else
#define KILN_GEMM_TILES_INL_H
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "common/base/integer.h"
#include "common/base/memory.h"
#include "kernels/cpu/gemm/microkernel.h"
#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {

/// Vectors across a tile: four where there are 32 registers, and two where there are 16.
inline constexpr int kTileVectors = kLanes == 16 || (HWY_ARCH_ARM_A64 && kLanes > 1) ? 4 : 2;
inline constexpr int64_t kTileColumns = kTileVectors * kLanes;

constexpr int max_tile_rows(int64_t vectors) {
  // With AVX-512 a narrower tile has room to be taller.
  if (kLanes == 16) return vectors < kTileVectors ? 8 : kTileRows;
  // On NEON, g++ gives each row's factor a register of its own, and would spill a sixth row.
  return vectors == 4 ? 5 : kTileRows;
}

/// A tile that spans more than two panels outruns the L1 cache's own prefetcher, so it asks for
/// their rows this far ahead, unless they are few enough to stay there. Measured on Skylake-SP.
inline constexpr int64_t kRowsAhead = 8;
inline constexpr int64_t kL1Weights = 5 * 1024;

/// Where a tile's vector lies in the packed matrix, from the tile's first.
HWY_INLINE int64_t vector_offset(int vector, int64_t panel_stride) {
  return vector * kLanes / kPanelWidth * panel_stride + vector * kLanes % kPanelWidth;
}

/// Shares the prefetching of the upcoming strip among the tiles of this one, so that memory is
/// busy all the while. A tile takes part of one panel, with a prefetch for each step along `k`.
class WeightPrefetcher {
 public:
  WeightPrefetcher(const MicrokernelArgs& args, uint32_t tiles)
      : start_(reinterpret_cast<uintptr_t>(args.prefetch_b ? args.prefetch_b : args.b)),
        panel_bytes_(args.panel_stride * sizeof(float)),
        panels_(static_cast<uint32_t>(ceil_div(args.columns, kPanelWidth))) {
    constexpr uint32_t kRowBytes = kPanelWidth * sizeof(float);
    const int64_t depth = args.a.segments * args.a.depth;
    // Where a tile has no other prefetches to make, it pays to be done with these early.
    is_optional_ = panels_ <= 2 || depth * args.columns <= kL1Weights;
    parts_left_ = std::clamp(tiles / panels_, 1u, is_optional_ ? 4 : kRowBytes);
    step_ = args.prefetch_b ? (kRowBytes + parts_left_ - 1) / parts_left_ : 0;
    part_bytes_ = step_ * depth;
  }

  /// Whether this tile does better without any prefetches of weights.
  bool is_idle() const { return step_ == 0 && is_optional_; }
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
  bool is_optional_;
};

/// A block of sums. Every loop over it is unrolled, so that it lives in registers.
template <class Product, int kRows, int kVectors>
struct Accumulators {
  Floats sums[kRows][kVectors];

  // GCC compiles an implicit one without the target's options, which NEON's vectors need.
  HWY_INLINE Accumulators() {}  // NOLINT(modernize-use-equals-default)

  /// Only the last vector of a row may be partial, with `last_lanes` elements.
  static HWY_INLINE bool is_whole(int vector, int64_t last_lanes) {
    // On AVX-512 a mask is cheaper than a branch.
    return vector < kVectors - 1 || kLanes == 1 || (kLanes < 16 && last_lanes == kLanes);
  }

  static HWY_INLINE Floats read(const float* row, int vector, int64_t last_lanes) {
    const float* from = row + vector * kLanes;
    return is_whole(vector, last_lanes) ? load(from) : load_partial(from, last_lanes);
  }

  static HWY_INLINE void prefetch(const float* row, int64_t stride) {
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      if (i > 0) advance(row, stride);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors * kLanes; j += kPanelWidth) prefetch_to_l1(row + j);
    }
  }

  HWY_INLINE void start(const float* bias, int64_t last_lanes) {
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      const Floats first = bias ? read(bias, j, last_lanes) : zeros();
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) sums[i][j] = first;
    }
  }

  /// Adds the outer product of element `k` of each of `a` with one row of the packed matrix.
  template <bool kPrefetches>
  HWY_INLINE void accumulate(const float* const (&a)[kRows], int64_t k, const float* b,
                             int64_t panel_stride) {
    Floats weights[kVectors];
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      const float* from = b + vector_offset(j, panel_stride);
      weights[j] = load(from);
      if (kPrefetches && kVectors * kLanes > 2 * kPanelWidth) {
        prefetch_to_l1(from, kRowsAhead * kAlignment);
      }
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      const Floats factor = splat(a[i][k]);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) sums[i][j] = Product::add(sums[i][j], factor, weights[j]);
    }
  }

  /// Adds the `depth` elements before each of `ends`, in a tile of one panel, and returns the next
  /// row of `b`. A multiply-add reads its factor from memory there, which on Skylake-SP takes an
  /// extra micro-op if the address has an index. So this moves the pointers instead.
  HWY_INLINE const float* accumulate_runs(const float* (&ends)[kRows], int64_t depth,
                                          const float* b) {
    constexpr int kUnroll = 8;
    int64_t k = -depth;
    for (; k % kUnroll != 0; ++k, b += kPanelWidth) accumulate<false>(ends, k, b, 0);
    for (int64_t move = k; k != 0; k += kUnroll, move = kUnroll) {
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) advance(ends[i], move);
      HWY_UNROLL(8)
      for (int u = 0; u < kUnroll; ++u, b += kPanelWidth) accumulate<false>(ends, u, b, 0);
    }
    return b;
  }

  /// Adds the residual, clamps and stores. `c` and `residual` point to the tile's own corners.
  HWY_INLINE void finish(const MicrokernelArgs& args, float* c, const float* residual, bool clamps,
                         int64_t last_lanes) {
    if (residual) {
      const int64_t stride = args.epilogue.residual_stride;
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) {
        if (i > 0) advance(residual, stride);
        HWY_UNROLL(4)
        for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = hn::Add(sums[i][j], read(residual, j, last_lanes));
        }
      }
    }
    if (clamps) {
      const Floats lo = splat(args.epilogue.lo);
      const Floats hi = splat(args.epilogue.hi);
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) {
        HWY_UNROLL(4)
        for (int j = 0; j < kVectors; ++j) sums[i][j] = clamp(sums[i][j], lo, hi);
      }
    }
    const int64_t stride = args.c_stride;
    HWY_UNROLL(8)
    for (int i = 0; i < kRows; ++i) {
      if (i > 0) advance(c, stride);
      HWY_UNROLL(4)
      for (int j = 0; j < kVectors; ++j) {
        float* to = c + j * kLanes;
        is_whole(j, last_lanes) ? store(sums[i][j], to) : store_partial(sums[i][j], to, last_lanes);
      }
    }
  }
};

/// A walk down one tile's width of a strip. The pointers are those of the next tile.
struct StripCursor {
  LeftOperand a;
  const float* b;
  float* c;
  Epilogue epilogue;
  bool clamps;
  int64_t last_lanes;
  WeightPrefetcher lookahead;
};

/// Computes one tile, and moves on to the one below.
template <class Product, int kRows, int kVectors>
void multiply_tile(const MicrokernelArgs& args, StripCursor& walk) {
  using Sums = Accumulators<Product, kRows, kVectors>;
  // Tiles of fewer rows are rare where the sums are short, so they go without a second loop.
  constexpr bool kHasPlainLoop = kRows >= max_tile_rows(kVectors) - 1 && kLanes >= 8;
  LeftOperand& a = walk.a;
  Epilogue& epilogue = walk.epilogue;
  Sums::prefetch(walk.c, args.c_stride);
  if (epilogue.residual && epilogue.residual != walk.c) {
    Sums::prefetch(epilogue.residual, epilogue.residual_stride);
  }

  Sums tile;
  tile.start(epilogue.bias, walk.last_lanes);
  const float* b = walk.b;
  uintptr_t ahead = walk.lookahead.start();
  for (int64_t segment = 0; segment < a.segments; ++segment) {
    // Counting up to zero from the ends of the runs spares a register and a comparison.
    const float* ends[kRows];
    const int64_t end = a.skip + a.depth;
    if (a.indirection) {
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) ends[i] = a.indirection[segment * a.stride + i] + end;
    } else {
      ends[0] = a.data + end;
      HWY_UNROLL(8)
      for (int i = 1; i < kRows; ++i) advance(ends[i] = ends[i - 1], a.stride);
    }
    if (kHasPlainLoop && kLanes == 16 && kVectors == 1 && walk.lookahead.is_idle()) {
      b = tile.accumulate_runs(ends, a.depth, b);
    } else if (kHasPlainLoop && walk.lookahead.is_idle()) {
      for (int64_t k = -a.depth; k != 0; ++k, b += kPanelWidth) {
        tile.template accumulate<false>(ends, k, b, args.panel_stride);
      }
    } else {
      for (int64_t k = -a.depth; k != 0; ++k, b += kPanelWidth, ahead += walk.lookahead.step()) {
        prefetch_to_l2(nullptr, ahead);
        tile.template accumulate<true>(ends, k, b, args.panel_stride);
      }
    }
    // Makes the compiler read `walk` again, rather than hold its fields across the loops.
    asm volatile("" ::: "memory");
  }
  tile.finish(args, walk.c, epilogue.residual, walk.clamps, walk.last_lanes);

  a.indirection ? void(a.indirection += kRows) : void(a.data += kRows * a.stride);
  walk.c += kRows * args.c_stride;
  if (epilogue.residual) epilogue.residual += kRows * epilogue.residual_stride;
  walk.lookahead.next_tile();
}

using TileKernel = void (*)(const MicrokernelArgs&, StripCursor&);

template <class Product, int kRows, int kVectors>
constexpr TileKernel tile_kernel_if_any() {
  if constexpr (kRows <= max_tile_rows(kVectors)) return multiply_tile<Product, kRows, kVectors>;
  return nullptr;
}

template <class Product, int... kIndex>
constexpr auto list_tile_kernels(std::integer_sequence<int, kIndex...>) {
  return std::array{
      tile_kernel_if_any<Product, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>()...};
}

template <class Product>
TileKernel tile_kernel(int64_t rows, int64_t vectors) {
  static constexpr auto kKernels = list_tile_kernels<Product>(
      std::make_integer_sequence<int, max_tile_rows(1) * kTileVectors>());
  return kKernels[(rows - 1) * kTileVectors + vectors - 1];
}

HWY_INLINE int64_t last_lanes_of(const MicrokernelArgs& args, int64_t column, int64_t vectors) {
  return std::min(args.columns - column - (vectors - 1) * kLanes, kLanes);
}

template <class Product>
void multiply_strip(const MicrokernelArgs& args) {
  const auto rows = static_cast<uint32_t>(args.rows);
  for (int64_t column = 0; column < args.columns; column += kTileColumns) {
    const int64_t vectors = ceil_div(std::min(args.columns - column, kTileColumns), kLanes);
    // A tile of one or two rows would stall on its own sums, so the rows are shared out evenly.
    const uint32_t tiles = (rows - 1) / max_tile_rows(vectors) + 1;
    const uint32_t low_height = rows / tiles;
    const uint32_t tall_tiles = rows % tiles;
    StripCursor walk = {.a = args.a,
                        .b = args.b + column,
                        .c = args.c + column,
                        .epilogue = args.epilogue.at(0, column),
                        .clamps = args.epilogue.clamps(),
                        .last_lanes = last_lanes_of(args, column, vectors),
                        .lookahead = {args, tiles}};
    for (int64_t tile = 0; tile < tiles; ++tile) {
      tile_kernel<Product>(low_height + (tile < tall_tiles), vectors)(args, walk);
    }
  }
}

/// Computes one tile's width of a single row. Four interleaved sums hide the adder's latency.
template <class Product, int kVectors>
HWY_INLINE void multiply_row_tile(const MicrokernelArgs& args, int64_t column) {
  constexpr int kWays = 4;
  const int64_t last_lanes = last_lanes_of(args, column, kVectors);
  const Epilogue epilogue = args.epilogue.at(0, column);
  const float* a = args.a.data + args.a.skip;
  const float* b = args.b + column / kPanelWidth * args.panel_stride + column % kPanelWidth;
  Accumulators<Product, 1, kVectors> ways[kWays];
  ways[0].start(epilogue.bias, last_lanes);
  HWY_UNROLL(4)
  for (int way = 1; way < kWays; ++way) ways[way].start(nullptr, last_lanes);
  int64_t k = 0;
  for (; k + kWays <= args.a.depth; k += kWays) {
    HWY_UNROLL(4)
    for (int way = 0; way < kWays; ++way) {
      ways[way].template accumulate<false>({a}, k + way, b + (k + way) * kPanelWidth,
                                           args.panel_stride);
    }
  }
  for (; k < args.a.depth; ++k)
    ways[0].template accumulate<false>({a}, k, b + k * kPanelWidth, args.panel_stride);
  HWY_UNROLL(4)
  for (int j = 0; j < kVectors; ++j) {
    ways[0].sums[0][j] = hn::Add(hn::Add(ways[0].sums[0][j], ways[1].sums[0][j]),
                                 hn::Add(ways[2].sums[0][j], ways[3].sums[0][j]));
  }
  ways[0].finish(args, args.c + column, epilogue.residual, epilogue.clamps(), last_lanes);
}

template <class Product>
void multiply_row(const MicrokernelArgs& args) {
  int64_t column = 0;
  for (; args.columns - column > kTileColumns - kLanes; column += kTileColumns) {
    multiply_row_tile<Product, kTileVectors>(args, column);
  }
  for (; column < args.columns; column += kLanes) multiply_row_tile<Product, 1>(args, column);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
