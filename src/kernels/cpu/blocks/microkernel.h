#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/blocks/packing.h"
#include "kernels/cpu/blocks/rounding.h"
#include "kernels/cpu/gemm/epilogue.h"
#include "kernels/cpu/simd/addressing.h"

namespace kiln::cpu {

/// The most rows of one call, whose sums stay in the L1 cache.
inline constexpr int64_t kBlockTileRows = 64;

/// One call of a micro-kernel: a tile of rows times whole panels, through all of the epilogue but
/// its `post`.
struct BlockMicrokernelArgs {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t k = 0;
  /// Indexed [block][row].
  const RoundedBlock* a = nullptr;
  BlockPacking packing;
  const uint8_t* b = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  Epilogue epilogue;
};

/// Fetches some panels of the output and of the residual, in even steps, while their sums are made.
/// They are too narrow for the processor's own prefetching.
class OutputFetcher {
 public:
  OutputFetcher(const BlockMicrokernelArgs& args, int64_t column, int64_t panels, int64_t steps)
      : args_(args),
        column_(column),
        panels_(panels),
        rows_a_step_(ceil_div(args.rows, std::max<int64_t>(steps, 1))) {}

  [[gnu::always_inline]] void step() {
    const Epilogue& epilogue = args_.epilogue;
    for (const int64_t end = std::min(row_ + rows_a_step_, args_.rows); row_ < end; ++row_) {
      for (int64_t column = column_; column < column_ + panels_ * kPanelWidth;
           column += kPanelWidth) {
        prefetch_to_l2(args_.c + row_ * args_.c_stride + column);
        if (epilogue.residual)
          prefetch_to_l2(epilogue.residual + row_ * epilogue.residual_stride + column);
      }
    }
  }

 private:
  const BlockMicrokernelArgs& args_;
  int64_t column_;
  int64_t panels_;
  int64_t rows_a_step_;
  int64_t row_ = 0;
};

}  // namespace kiln::cpu
