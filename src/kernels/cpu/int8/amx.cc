// The integer micro-kernel for AMX, whose registers each hold a matrix of 16 rows of 64 bytes. A
// packed panel of weights is already laid out as its right operand must be.

#include "kernels/cpu/gemm/kernel_table.h"

#if defined(__x86_64__) && defined(__linux__)

#include <immintrin.h>

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/int8/blocking.h"
#include "kernels/cpu/int8/format.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/amx.h"

namespace kiln::cpu {
namespace {

/// The bytes of a matrix's row, and so the depth of one step.
constexpr int64_t kStepDepth = 64;
constexpr int64_t kMatrixBytes = kMatrixRows * kStepDepth;

/// Walks through memory that is needed later, a few cache lines with each step of a GEMM.
struct Fetcher {
  const int8_t* base;
  uintptr_t offset;
  int64_t lines_a_step;

  [[gnu::always_inline]] void step() {
    for (int64_t i = 0; i < lines_a_step; ++i, offset += 64) prefetch_to_l2(base, offset);
  }
};

/// Computes one or two matrices of rows by one or two panels. Registers 0 to 3 hold the sums, 4 and
/// 5 the rows, and 6 and 7 the weights.
template <bool kIsTall, bool kIsWide>
void sum_square(const IntegerMicrokernelArgs& args, const uint8_t* a, int64_t padded_depth,
                int64_t row, int64_t column, Fetcher& fetcher) {
  const int32_t* initial_sums = args.initial_sums + column;
  Amx::load<0>(initial_sums, 0);
  if (kIsWide) Amx::load<1>(initial_sums + kPanelWidth, 0);
  if (kIsTall) Amx::load<2>(initial_sums, 0);
  if (kIsTall && kIsWide) Amx::load<3>(initial_sums + kPanelWidth, 0);

  const int8_t* panel = args.b + column / kPanelWidth * args.panel_stride;
  const int64_t panel_stride = args.panel_stride;
  const int64_t lower = round_up(padded_depth, kStepDepth) * kMatrixRows;
  for (int64_t k = 0; k < padded_depth; k += kStepDepth, a += kMatrixBytes) {
    const int8_t* b = panel + std::min(k, padded_depth - kStepDepth) * kPanelWidth;
    Amx::load<4>(a, kStepDepth);
    Amx::load<6>(b, kStepDepth);
    Amx::add_bytes<0, 4, 6>();
    if (kIsWide) {
      Amx::load<7>(b + panel_stride, kStepDepth);
      Amx::add_bytes<1, 4, 7>();
    }
    if (kIsTall) {
      Amx::load<5>(a + lower, kStepDepth);
      Amx::add_bytes<2, 5, 6>();
      if (kIsWide) Amx::add_bytes<3, 5, 7>();
    }
    fetcher.step();
  }

  constexpr int64_t kStride = kSumColumns * sizeof(int32_t), kBelow = kMatrixRows * kSumColumns;
  int32_t* sums = args.sums + row * kSumColumns + column;
  Amx::store<0>(sums, kStride);
  if (kIsWide) Amx::store<1>(sums + kPanelWidth, kStride);
  if (kIsTall) Amx::store<2>(sums + kBelow, kStride);
  if (kIsTall && kIsWide) Amx::store<3>(sums + kBelow + kPanelWidth, kStride);
}

/// The copy is [16 rows][step][row][byte]. A depth that is no multiple of a step ends with one that
/// overlaps the one before, so that no weights are read past their panel. Its rows begin with
/// zeros.
[[gnu::target("avx512bw,bmi2")]] void copy_for_amx(const Uint8Rows a, int64_t rows,
                                                   int64_t padded_depth, uint8_t* copy) {
  const int64_t whole = padded_depth / kStepDepth * kStepDepth;
  const int64_t overlap = round_up(padded_depth, kStepDepth) - padded_depth;
  const int64_t band_bytes = (padded_depth + overlap) * kMatrixRows;
  for (int64_t first = 0; first < rows; first += kMatrixRows, copy += band_bytes) {
    const int64_t count = std::min(rows - first, kMatrixRows);
    if (overlap > 0) std::fill_n(copy + whole * kMatrixRows, kMatrixBytes, 0);
    int64_t k = 0;
    for (int64_t segment = 0; segment < a.segments; ++segment) {
      const uint8_t* const* indirection = a.indirection + segment * a.stride + first;
      for (int64_t done = 0, size = 0; done < a.depth; done += size, k += size) {
        const int64_t place = k < whole ? k : k + overlap;
        size = std::min(a.depth - done, kStepDepth - place % kStepDepth);
        const __mmask64 mask = _bzhi_u64(~uint64_t{0}, size);
        uint8_t* to = copy + place / kStepDepth * kMatrixBytes + place % kStepDepth;
        for (int64_t i = 0; i < count; ++i, to += kStepDepth) {
          _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, indirection[i] + done));
        }
      }
    }
  }
}

bool suits_amx(const GemmShape& shape) {
  return shape.m >= kMinAmxRows && round_up(shape.k, kDepthGrain) >= kStepDepth &&
         Amx::is_allowed();
}

int64_t amx_rows_size(int64_t rows, int64_t padded_depth) {
  return checked_mul(round_up(rows, kMatrixRows), round_up(padded_depth, kStepDepth));
}

void pack_amx_rows(const Uint8Rows& a, int64_t rows, int64_t padded_depth, uint8_t* memory) {
  Amx::configure();
  copy_for_amx(a, rows, padded_depth, memory);
}

/// Also fetches one part of the next strip's weights.
void amx_microkernel(const IntegerMicrokernelArgs& args) {
  const auto [packed, block_rows, padded_depth, first] = args.packed_a;
  constexpr int64_t kSide = 2 * kMatrixRows;
  const int64_t steps = ceil_div(padded_depth, kStepDepth);
  // The squares of all rows share the fetching of the next strip, which has 64 lines for each step.
  const int64_t lines = ceil_div(kSumColumns / 2, ceil_div(block_rows, kSide));
  Fetcher fetcher = {args.b,
                     static_cast<uintptr_t>(kSumColumns / kPanelWidth * args.panel_stride +
                                            first / kSide * 2 * steps * lines * 64),
                     lines};
  for (int64_t column = 0; column < args.columns; column += kSide) {
    const bool is_wide = args.columns - column > kPanelWidth;
    for (int64_t row = 0; row < args.rows; row += kSide) {
      const bool is_tall = args.rows - row > kMatrixRows;
      const auto sum = is_tall   ? is_wide ? sum_square<true, true> : sum_square<true, false>
                       : is_wide ? sum_square<false, true>
                                 : sum_square<false, false>;
      sum(args, packed + (first + row) * steps * kStepDepth, padded_depth, row, column, fetcher);
    }
  }
}

}  // namespace

std::vector<GemmKernel> amx_gemm_kernels() {
  static constexpr RowPacker kPacker = {amx_rows_size, pack_amx_rows, Amx::release};
  return {{.activations = ActivationType::kUint8,
           .weights = WeightLayout::kInt8,
           .features = Features::kAvx512 | Features::kAmxInt8,
           .accepts = suits_amx,
           .split = split_packed_integer_gemm,
           .panels = kSumColumns / kPanelWidth,
           .accumulate = amx_microkernel,
           .row_packer = &kPacker}};
}

}  // namespace kiln::cpu

#else

std::vector<kiln::cpu::GemmKernel> kiln::cpu::amx_gemm_kernels() { return {}; }

#endif
