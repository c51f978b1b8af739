#include "kernels/cpu/weight_only/matmul.h"

#include <algorithm>

#include "kernels/cpu/gemm/blocking.h"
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

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {
namespace {

/// Weights that are widened at one time: few enough to stay in the L2 cache of Skylake-SP.
constexpr int64_t kWidenedElements = 64 * 1024;

void widen_panels(const WeightOnlyFormat& format, const uint8_t* packed, int64_t k, int64_t panels,
                  float* floats) {
  if (!format.is_integer()) {
    return widen_halves(
        format.element == WeightOnlyFormat::Element::kFloat16 ? DType::kFloat16 : DType::kBfloat16,
        reinterpret_cast<const uint16_t*>(packed), floats, panels * k * kPanelWidth);
  }
  for (int64_t panel = 0; panel < panels; ++panel) {
    KILN_DISPATCH(widen_integers)
    (format, packed + panel * panel_bytes(format, k), k, floats + panel * k * kPanelWidth);
  }
}

}  // namespace

void weight_only_matmul(const Matmul& gemm, const WeightOnlyFormat& format, const uint8_t* packed,
                        Workspace& workspace) {
  const int64_t m = gemm.m, n = gemm.n, k = gemm.k;
  if (m == 0 || n == 0) return;
  // One row uses each weight once, so its panel should still be in the L1 cache.
  const int64_t strip = (m == 1 ? 1 : strip_kernels().panels) * kPanelWidth;
  const int64_t width = m == 1 ? strip : std::max<int64_t>(kWidenedElements / k / strip, 1) * strip;
  const int64_t num_threads =
      useful_workers(static_cast<double>(std::max(m, kPanelWidth)) * n * k, workspace.workers());
  // A task takes some rows and columns. Cutting the columns repeats no widening.
  const int64_t strips = ceil_div(n, strip);
  const int64_t column_parts = std::min(num_threads == 1 ? 1 : 4 * num_threads, strips);
  const int64_t row_parts =
      std::clamp<int64_t>(m / (8 * kTileRows), 1, ceil_div(num_threads, column_parts));
  const auto widened = workspace.scratch_per_worker<float>(k * width);

  run_tasks(row_parts * column_parts, num_threads > 1, workspace, [&](int64_t task, int worker) {
    const IndexRange rows = even_share(m, row_parts, task / column_parts);
    const IndexRange own = even_share(strips, column_parts, task % column_parts);
    const int64_t end = std::min(own.end * strip, n);
    Matmul part = gemm;
    part.m = rows.size();
    part.a += rows.begin * gemm.a_stride;
    part.packed_b = widened[worker];
    for (int64_t column = own.begin * strip; column < end; column += width) {
      part.n = std::min(width, end - column);
      part.c = gemm.c + rows.begin * gemm.c_stride + column;
      part.epilogue = gemm.epilogue.at(rows.begin, column);
      widen_panels(format, packed + column / kPanelWidth * panel_bytes(format, k), k,
                   ceil_div(part.n, kPanelWidth), widened[worker]);
      matmul_serial(part);
    }
  });
}

}  // namespace kiln::cpu
#endif
