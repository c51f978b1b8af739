#pragma once

#include <cstdint>

#include "kernels/cpu/int8/microkernel.h"

// Integer GEMMs on AMX, whose registers each hold a matrix of 16 rows of 64 bytes. A packed
// panel is already laid out as its right operand must be. The sums are those of `sum_strip`.

namespace kiln::cpu {

/// Whether a GEMM of so many rows is to run on AMX. The first one that could asks Linux for the
/// use of its registers, and none does if that is refused.
bool suits_amx(int64_t rows, int64_t padded_depth);

/// Some rows of a left operand, copied to where AMX can load them. While it lives, it has this
/// thread's matrix registers.
class AmxRows {
 public:
  /// The bytes that `memory` must have.
  static int64_t size(int64_t rows, int64_t padded_depth);

  AmxRows(const Uint8Rows& a, int64_t rows, int64_t padded_depth, uint8_t* memory);
  ~AmxRows();
  AmxRows(const AmxRows&) = delete;
  AmxRows& operator=(const AmxRows&) = delete;

  /// As `sum_strip`, for the rows from `first` on, which is a multiple of `kSumRows`. Also fetches
  /// part number `first / kSumRows` of the next strip's weights.
  void sum_strip(const IntegerMicrokernelArgs& args, int64_t first) const;

 private:
  int64_t rows_;
  int64_t padded_depth_;
  uint8_t* memory_;
};

}  // namespace kiln::cpu
