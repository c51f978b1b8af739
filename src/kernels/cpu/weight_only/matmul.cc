#include "kernels/cpu/weight_only/matmul.h"

#include <algorithm>

#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/simd/float16.h"
#include "kernels/cpu/simd/simd.h"
#include "kernels/cpu/weight_only/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/weight_only/matmul.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

/// The processor's own prefetching stops at the end of each page. Measured on Skylake-SP.
constexpr int64_t kBytesAhead = 2048;

/// Writes one panel of floats, of `k` rows.
void widen_integers(const WeightOnlyFormat& format, const uint8_t* block, int64_t k, float* panel) {
  for (int64_t first = 0; first < k; first += format.block_rows, block += block_bytes(format)) {
    const int64_t rows = std::min(format.block_rows, k - first);
    for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
      const Floats scale = load(reinterpret_cast<const float*>(block) + column);
      const Ints zero_point = load_widened(block + kBlockZeroPointsAt + column);
      const uint8_t* from = block + kBlockRowsAt + column;
      float* to = panel + first * kPanelWidth + column;
      const auto write = [&](Ints levels) KILN_SIMD_LAMBDA {
        store(hn::Mul(to_floats(hn::Sub(levels, zero_point)), scale), to);
        to += kPanelWidth;
      };
      if (format.element == WeightOnlyFormat::Element::kByte) {
        for (int64_t row = 0; row < rows; ++row, from += kPanelWidth) {
          __builtin_prefetch(from + kBytesAhead);
          write(load_widened(from));
        }
        continue;
      }
      for (int64_t row = 0; row < rows; row += 2, from += kPanelWidth) {
        __builtin_prefetch(from + kBytesAhead);
        const Ints pairs = load_widened(from);
        write(hn::And(pairs, hn::Set(IntTag(), 15)));
        if (row + 1 < rows) write(hn::ShiftRight<4>(pairs));
      }
    }
  }
}

void unpack_integers(const WeightOnlyFormat& format, const uint8_t* packed, int64_t k,
                     int64_t panels, float* floats) {
  for (int64_t panel = 0; panel < panels; ++panel) {
    widen_integers(format, packed + panel * panel_bytes(format, k), k,
                   floats + panel * k * kPanelWidth);
  }
}

}  // namespace

constexpr GemmKernel kScaledIntegerEntries[] = {{.activations = ActivationType::kFloat32,
                                                 .weights = WeightLayout::kScaledIntegers,
                                                 .features = kTargetFeatures,
                                                 .split = split_weight_only_gemm,
                                                 .unpack = unpack_integers}};
constexpr GemmKernels kScaledIntegerKernels = kScaledIntegerEntries;

}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

/// Weights that are widened at one time: few enough to stay in the L2 cache of Skylake-SP.
constexpr int64_t kWidenedElements = 64 * 1024;

void unpack_halves(const WeightOnlyFormat& format, const uint8_t* packed, int64_t k, int64_t panels,
                   float* floats) {
  const bool is_float16 = format.element == WeightOnlyFormat::Element::kFloat16;
  widen_halves(is_float16 ? DType::kFloat16 : DType::kBfloat16,
               reinterpret_cast<const uint16_t*>(packed), floats, panels * k * kPanelWidth);
}

}  // namespace

BlockGrid split_weight_only_gemm(const GemmShape& shape, int64_t num_threads) {
  // One row uses each weight once, so its panel should still be in the L1 cache.
  const int64_t strip = (shape.m == 1 ? 1 : float_gemm_kernel().panels) * kPanelWidth;
  // Cutting the columns repeats no unpacking.
  const int64_t column_parts =
      std::min(num_threads == 1 ? 1 : kBlocksPerWorker * num_threads, ceil_div(shape.n, strip));
  const int64_t row_parts =
      std::clamp<int64_t>(shape.m / (8 * kTileRows), 1, ceil_div(num_threads, column_parts));
  return {{shape.m, 1, row_parts}, {shape.n, strip, column_parts}, 1, num_threads};
}

std::vector<GemmKernel> weight_only_gemm_kernels() {
  std::vector<GemmKernel> rows = join_targets(KILN_EACH_TARGET(kScaledIntegerKernels));
  rows.push_back({.activations = ActivationType::kFloat32,
                  .weights = WeightLayout::kHalves,
                  .split = split_weight_only_gemm,
                  .unpack = unpack_halves});
  return rows;
}

void weight_only_matmul(const Matmul& gemm, const WeightOnlyFormat& format, const uint8_t* packed,
                        Workspace& workspace) {
  const WeightLayout layout =
      format.is_integer() ? WeightLayout::kScaledIntegers : WeightLayout::kHalves;
  const GemmKernel& kernel = weight_only_gemm_kernel(layout, {gemm.m, gemm.n, gemm.k});
  const auto widen = [&](int64_t column, int64_t panels, float* floats) {
    kernel.unpack(format, packed + column / kPanelWidth * panel_bytes(format, gemm.k), gemm.k,
                  panels, floats);
  };
  widening_matmul(gemm, kernel.split, widen, workspace);
}

void widening_matmul(const Matmul& gemm, BlockGrid (*split)(const GemmShape&, int64_t num_threads),
                     WidenPanels widen, Workspace& workspace) {
  const int64_t m = gemm.m, n = gemm.n, k = gemm.k;
  if (m == 0 || n == 0) return;
  const double cost = static_cast<double>(std::max(m, kPanelWidth)) * n * k;
  const BlockGrid grid = split({m, n, k}, useful_workers(cost, workspace.workers()));
  const int64_t strip = grid.column_split.grain;
  const int64_t width = m == 1 ? strip : std::max<int64_t>(kWidenedElements / k / strip, 1) * strip;
  const auto unpacked = workspace.scratch_per_worker<float>(k * width);

  for_each_block(grid, workspace, [&](int64_t, int64_t block, int worker) {
    const IndexRange rows = grid.rows(block), columns = grid.columns(block);
    Matmul part = gemm;
    part.m = rows.size();
    part.a += rows.begin * gemm.a_stride;
    part.packed_b = unpacked[worker];
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      part.n = std::min(width, columns.end - column);
      part.c = gemm.c + rows.begin * gemm.c_stride + column;
      part.epilogue = gemm.epilogue.at(rows.begin, column);
      widen(column, ceil_div(part.n, kPanelWidth), unpacked[worker]);
      matmul_serial(part);
    }
  });
}

}  // namespace kiln::cpu
#endif
