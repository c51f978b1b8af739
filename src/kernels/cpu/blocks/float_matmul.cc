#include "kernels/cpu/blocks/float_matmul.h"

#include <algorithm>

#include "kernels/cpu/blocks/matmul.h"
#include "kernels/cpu/blocks/packing.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/simd.h"
#include "kernels/cpu/weight_only/matmul.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocks/float_matmul.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/blocks/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// One block of one vector of columns.
template <int kBits>
class BlockReader {
 public:
  HWY_INLINE BlockReader(const BlockPacking& packing, const BlockLayout& layout,
                         const uint8_t* block, int64_t lane)
      : lines_(reinterpret_cast<const int8_t*>(block + layout.lines + lane * kQuad)),
        scales_(load_scales(block, packing.has_half_scales, lane)),
        zero_points_(packing.has_zero_points ? load_bytes(block + layout.zero_points + lane)
                                             : hn::Set(IntTag(), 1 << (kBits - 1))) {
    // The processor's own prefetching stops at the end of each page.
    constexpr int64_t kBytesAhead = 2048;
    for (int line = 0; lane == 0 && line <= kBits; ++line)
      prefetch_to_l1(block, kBytesAhead + line * BlockLayout::kLineBytes);
  }

  HWY_INLINE Floats scales() const { return scales_; }

  /// Calls `visit(row, its levels less the zero points)` for the first `count` rows.
  template <class Visit>
  HWY_INLINE void for_each_row(int64_t count, const Visit& visit) const {
    constexpr int kLineRows = kActivationBlock / kBits;
    HWY_UNROLL(1)
    for (int first = 0; first < count; first += kLineRows) {
      const Ints line = load_quads<1>(lines_ + first / kLineRows * BlockLayout::kLineBytes)[0];
      HWY_UNROLL(8)
      for (int i = 0; i < kLineRows; ++i) {
        if (count % kLineRows != 0 && first + i >= count) break;
        const Ints levels = hn::And(hn::ShiftRightSame(line, i % kQuad * 8 + i / kQuad * 4),
                                    hn::Set(IntTag(), (1 << kBits) - 1));
        visit(first + i, to_floats(hn::Sub(levels, zero_points_)));
      }
    }
  }

 private:
  const int8_t* lines_;
  Floats scales_;
  Ints zero_points_;
};

/// Calls `visit(reader, first row, rows, lane)` for each block of a panel, and each of its vectors.
template <int kBits, class Visit>
HWY_INLINE void for_each_reader(const BlockPacking& packing, const uint8_t* block, int64_t k,
                                const Visit& visit) {
  const BlockLayout layout(packing, k);
  for (int64_t first = 0; first < k; first += kActivationBlock, block += layout.block_size) {
    for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
      const BlockReader<kBits> reader(packing, layout, block, lane);
      first + kActivationBlock <= k ? visit(reader, first, kActivationBlock, lane)
                                    : visit(reader, first, k - first, lane);
    }
  }
}

template <int kBits>
void widen(const BlockPacking& packing, const uint8_t* panel, int64_t k, float* floats) {
  for_each_reader<kBits>(
      packing, panel, k,
      [&](const BlockReader<kBits>& reader, int64_t first, int64_t count, int64_t lane)
          KILN_SIMD_LAMBDA {
            reader.for_each_row(count, [&](int row, Floats levels) KILN_SIMD_LAMBDA {
              store(hn::Mul(levels, reader.scales()), floats + (first + row) * kPanelWidth + lane);
            });
          });
}

template <int kBits>
void multiply(const BlockPacking& packing, const uint8_t* panel, int64_t k, const float* x,
              float* sums) {
  for_each_reader<kBits>(
      packing, panel, k,
      [&](const BlockReader<kBits>& reader, int64_t first, int64_t count, int64_t lane)
          KILN_SIMD_LAMBDA {
            Floats parts[] = {zeros(), zeros()};
            reader.for_each_row(count, [&](int row, Floats levels) KILN_SIMD_LAMBDA {
              // Two sums take turns.
              const Floats sum =
                  hn::MulAdd(hn::Mul(levels, reader.scales()), splat(x[first + row]), parts[0]);
              parts[0] = parts[1], parts[1] = sum;
            });
            store(hn::Add(load(sums + lane), hn::Add(parts[0], parts[1])), sums + lane);
          });
}

}  // namespace

void widen_panel(const BlockPacking& packing, const uint8_t* panel, int64_t k, float* floats) {
  (packing.bits == 4 ? widen<4> : widen<8>)(packing, panel, k, floats);
}

/// Adds one row's products with a panel to `sums`.
void multiply_panel(const BlockPacking& packing, const uint8_t* panel, int64_t k, const float* x,
                    float* sums) {
  (packing.bits == 4 ? multiply<4> : multiply<8>)(packing, panel, k, x, sums);
}

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void float_block_matmul(const Matmul& gemm, const BlockPacking& packing, const uint8_t* packed,
                        Workspace& workspace) {
  if (gemm.m == 0 || gemm.n == 0) return;
  const int64_t panel_size = BlockLayout(packing, gemm.k).panel_size();
  const auto panel_at = [&](int64_t column) { return packed + column / kPanelWidth * panel_size; };
  const GemmShape shape = {gemm.m, gemm.n, gemm.k};
  if (gemm.m > 1) {
    const auto widen_panels = [&](int64_t column, int64_t panels, float* floats) {
      for (int64_t i = 0; i < panels * kPanelWidth; i += kPanelWidth)
        KILN_DISPATCH(widen_panel)(packing, panel_at(column + i), gemm.k, floats + i * gemm.k);
    };
    return widening_matmul(gemm, split_weight_only_gemm, widen_panels, workspace);
  }

  // One row uses each weight once, so none is worth storing.
  const double cost = static_cast<double>(kPanelWidth) * gemm.n * gemm.k;
  const BlockGrid grid = split_block_gemm(shape, useful_workers(cost, workspace.workers()));
  for_each_block(grid, workspace, [&](int64_t, int64_t block, int) {
    const IndexRange columns = grid.columns(block);
    for (int64_t column = columns.begin; column < columns.end; column += kPanelWidth) {
      float sums[kPanelWidth] = {};
      KILN_DISPATCH(multiply_panel)(packing, panel_at(column), gemm.k, gemm.a, sums);
      finish_sums(1, std::min(kPanelWidth, columns.end - column), sums, kPanelWidth,
                  gemm.epilogue.at(0, column), gemm.c + column, gemm.c_stride);
    }
    if (gemm.epilogue.post)
      apply_in_place(*gemm.epilogue.post, gemm.c + columns.begin, 1, columns.size(), gemm.c_stride);
  });
}

}  // namespace kiln::cpu
#endif
