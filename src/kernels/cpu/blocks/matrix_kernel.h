#pragma once

#include "kernels/cpu/blocks/matmul.h"
#include "kernels/cpu/blocks/matrix_steps.h"
#include "kernels/cpu/blocks/microkernel.h"
#include "kernels/cpu/simd/amx.h"

namespace kiln::cpu {

/// The block micro-kernel for registers that each hold a matrix. `Unit` is `Amx`, or a test's model
/// of it. It reads up to `kMatrixRows` rounded blocks past the last, and drops their products.
template <class Unit>
class BlockMatrixKernel {
 public:
  static GemmKernel entry(WeightLayout weights) {
    return {.activations = ActivationType::kInt8Blocks,
            .weights = weights,
            .features = Features::kAmxInt8,
            .accepts = accepts,
            .split = split_block_gemm,
            .multiply_blocks = multiply};
  }

 private:
  static constexpr int64_t kLineBytes = BlockLayout::kLineBytes;
  static constexpr int64_t kPanelSums = kBlockTileRows * kPanelWidth;
  static_assert(kBlockTileRows == 4 * kMatrixRows);

  /// Each block's sums must leave their register to be scaled, which only a full one repays.
  static bool accepts(const GemmShape& shape) {
    return shape.m >= kMatrixRows && Unit::is_allowed();
  }

  /// Multiplies the rows from band `kBand` on by register 6.
  template <int kBand = 0>
  static void multiply_bands(const RoundedBlock* a, int64_t rows, int32_t* products) {
    constexpr int kLeft = 4 + kBand % 2;
    constexpr int64_t kFirst = kBand * kMatrixRows;
    Unit::template zero<kBand>();
    Unit::template load<kLeft>(a + kFirst, sizeof(RoundedBlock));
    Unit::template add_signed_bytes<kBand, kLeft, 6>();
    if constexpr (kFirst + kMatrixRows < kBlockTileRows) {
      if (kFirst + kMatrixRows < rows) multiply_bands<kBand + 1>(a, rows, products);
    }
    Unit::template store<kBand>(products + kFirst * kPanelWidth, kLineBytes);
  }

  /// Vectors unpack the next block and scale the one before, while the matrices take this one.
  static void sum_panel(const BlockMicrokernelArgs& args, int64_t column, float* sums) {
    const BlockLayout layout(args.packing, args.k);
    const auto block = [&, panel = args.b + column / kPanelWidth * layout.panel_size()](int64_t i) {
      return panel + i * layout.block_size;
    };
    const bool unpacks = args.packing.bits == 4;
    alignas(kLineBytes) uint8_t bytes[2][kActivationBlock * kPanelWidth];
    alignas(kLineBytes) int32_t products[2][kPanelSums];
    OutputFetcher outputs(args, column, 1, layout.blocks);
    for (int64_t i = -1; i <= layout.blocks; ++i) {
      if (unpacks && i + 1 < layout.blocks)
        unpack_nibbles(block(i + 1) + layout.lines, bytes[(i + 1) % 2]);
      if (i >= 0 && i < layout.blocks) {
        outputs.step();
        for (int64_t line = 0; line < layout.block_size; line += kLineBytes)
          prefetch_to_l2(block(i), layout.panel_size() + line);
        Unit::template load<6>(unpacks ? bytes[i % 2] : block(i) + layout.lines, kLineBytes);
        multiply_bands(args.a + i * args.rows, args.rows, products[i % 2]);
      }
      if (i > 0) {
        add_scaled_products(args.packing, block(i - 1), args.a + (i - 1) * args.rows, args.rows,
                            products[(i - 1) % 2], sums);
      }
    }
  }

  static void multiply(const BlockMicrokernelArgs& args) {
    Unit::template configure<kActivationBlock>();
    for (int64_t column = 0; column < args.columns; column += kPanelWidth) {
      alignas(kLineBytes) float sums[kPanelSums] = {};
      sum_panel(args, column, sums);
      finish_sums(args.rows, std::min(kPanelWidth, args.columns - column), sums, kPanelWidth,
                  args.epilogue.at(0, column), args.c + column, args.c_stride);
    }
    Unit::release();
  }
};

}  // namespace kiln::cpu
