#pragma once

#include <algorithm>

#include "common/base/integer.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/gemm/kernel_table.h"
#include "kernels/cpu/simd/addressing.h"
#include "kernels/cpu/simd/amx.h"
#include "kernels/cpu/simd/bfloat16.h"

namespace kiln::cpu {

/// The bfloat16 micro-kernel for registers that each hold a matrix. `Unit` is `Amx`, or a test's
/// model of it. A packed panel of weights is already laid out as its right operand must be.
template <class Unit>
class MatrixKernel {
 public:
  static GemmKernel entry() {
    return {.activations = ActivationType::kBfloat16,
            .weights = WeightLayout::kPairs,
            .features = Features::kAmxBf16,
            .accepts = accepts,
            .split = split,
            .panels = 2 * kSide / kPanelWidth,
            .multiply = multiply,
            .copy_rows = copy_rows};
  }

 private:
  /// The pairs of a matrix's row, and so the depth of one step.
  static constexpr int64_t kStep = 16;
  static constexpr int64_t kRowBytes = kStep * sizeof(Pair);
  /// Of the square of sums that four registers hold.
  static constexpr int64_t kSide = 2 * kMatrixRows;

  static bool accepts(const GemmShape& shape) {
    return shape.m >= kMinAmxRows && shape.k >= kStep && Unit::is_allowed();
  }

  static BlockGrid split(const GemmShape& shape, int64_t num_threads) {
    BlockGrid grid = split_float_gemm(shape, num_threads);
    grid.row_split.grain = kMatrixRows;
    grid.row_split.parts = std::min(grid.row_split.parts, ceil_div(shape.m, kMatrixRows));
    return grid;
  }

  /// Zeros fill out the last step. Rows are an odd number of cache lines apart, to spread them over
  /// the cache's sets.
  static LeftOperand copy_rows(const LeftOperand& a, int64_t rows, float* scratch) {
    const int64_t depth = a.segments * a.depth, stride = (ceil_div(depth, kStep) | 1) * kStep;
    for (int64_t row = 0; row < rows; ++row) {
      Pair* to = scratch + row * stride;
      for (int64_t segment = 0; segment < a.segments; ++segment) {
        to = std::copy_n(a.run(row, segment), a.depth, to);
      }
      std::fill_n(to, round_up(depth, kStep) - depth, 0);
    }
    return {.data = scratch, .stride = stride, .depth = depth};
  }

  /// One or two matrices of rows by one or two panels.
  struct Square {
    const Pair* a;
    const Pair* b;
    /// The panels' last rows, filled out with zeros to a whole step.
    const Pair* b_ends;
    /// Memory to fetch for later, a cache line of each panel with each step.
    const Pair* ahead;
  };

  /// Registers 0 to 3 hold the sums, 4 and 5 the rows, and 6 and 7 the weights.
  template <bool kIsTall, bool kIsWide>
  static void sum_square(const MicrokernelArgs& args, const Square& square, float* sums) {
    Unit::template zero<0>(), Unit::template zero<1>();
    Unit::template zero<2>(), Unit::template zero<3>();
    const int64_t a_bytes = args.a.stride * sizeof(Pair);
    for (int64_t k = 0; k < args.a.depth; k += kStep) {
      const bool is_whole = k + kStep <= args.a.depth;
      const Pair* b = is_whole ? square.b + k * kPanelWidth : square.b_ends;
      Unit::template load<4>(square.a + k, a_bytes);
      Unit::template load<6>(b, kRowBytes);
      Unit::template add_pairs<0, 4, 6>();
      if (kIsWide) {
        Unit::template load<7>(b + (is_whole ? args.panel_stride : kStep * kPanelWidth), kRowBytes);
        Unit::template add_pairs<1, 4, 7>();
      }
      if (kIsTall) {
        Unit::template load<5>(square.a + kMatrixRows * args.a.stride + k, a_bytes);
        Unit::template add_pairs<2, 5, 6>();
        if (kIsWide) Unit::template add_pairs<3, 5, 7>();
      }
      for (int64_t line = k; square.ahead && line < k + kLinesAhead; ++line) {
        prefetch_to_l2(square.ahead, line * kRowBytes);
        prefetch_to_l2(square.ahead, line * kRowBytes + args.panel_stride * sizeof(Pair));
      }
    }
    constexpr int64_t kStride = kSide * sizeof(float), kBelow = kMatrixRows * kSide;
    Unit::template store<0>(sums, kStride);
    if (kIsWide) Unit::template store<1>(sums + kPanelWidth, kStride);
    if (kIsTall) Unit::template store<2>(sums + kBelow, kStride);
    if (kIsTall && kIsWide) Unit::template store<3>(sums + kBelow + kPanelWidth, kStride);
  }

  /// Of each step's lines of the next strip, one square fetches so many.
  static constexpr int64_t kLinesAhead = 4;

  static void multiply(const MicrokernelArgs& args) {
    const int64_t whole = args.a.depth / kStep * kStep, left = args.a.depth - whole;
    for (int64_t panel = 0; left > 0 && panel < ceil_div(args.columns, kPanelWidth); ++panel) {
      Pair* end = std::copy_n(args.b + panel * args.panel_stride + whole * kPanelWidth,
                              left * kPanelWidth, args.scratch + panel * kStep * kPanelWidth);
      std::fill_n(end, (kStep - left) * kPanelWidth, 0);
    }
    alignas(kRowBytes) float sums[kSide * kSide];
    Unit::configure();
    for (int64_t column = 0; column < args.columns; column += kSide) {
      const int64_t width = std::min(args.columns - column, kSide);
      const int64_t offset = column / kPanelWidth * args.panel_stride;
      for (int64_t row = 0; row < args.rows; row += kSide) {
        const int64_t height = std::min(args.rows - row, kSide), line = row / kSide * kLinesAhead;
        const bool is_wide = width > kPanelWidth;
        const auto sum = height > kMatrixRows
                             ? is_wide ? sum_square<true, true> : sum_square<true, false>
                         : is_wide ? sum_square<false, true>
                                   : sum_square<false, false>;
        const bool fetches = args.prefetch_b && line < kStep;
        sum(args,
            {args.a.data + row * args.a.stride, args.b + offset, args.scratch + column * kStep,
             fetches ? args.prefetch_b + offset + line * kPanelWidth : nullptr},
            sums);
        finish_sums(height, width, sums, kSide, args.epilogue.at(row, column),
                    args.c + row * args.c_stride + column, args.c_stride);
      }
    }
    Unit::release();
  }
};

}  // namespace kiln::cpu
