#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/gemm/blocking.h"
#include "kernels/cpu/int8/conv.h"
#include "kernels/cpu/int8/microkernel.h"

namespace kiln::cpu {

/// The input of a convolution of bytes, seen as a matrix with a row for each output pixel.
///
/// Pixels that the kernels can take whole are read where they lie. Others are first copied, with
/// their padding, and each view then gathers its windows into contiguous rows. Narrow pixels are
/// copied too, so that each row of a window is one run.
class Uint8Windows {
 public:
  /// Takes scratch memory for views of up to `max_rows`, and may copy the input in parallel.
  Uint8Windows(const IntegerConv& conv, int64_t max_rows, Workspace& workspace);

  /// Lasts until the same worker asks again.
  Uint8Rows view(int64_t group, IndexRange rows, int worker) const;

 private:
  /// Windows that follow one another along a line of the output.
  struct Stretch {
    int64_t image;
    int64_t top;
    int64_t left;
    int64_t count;
  };

  void copy_input(Workspace& workspace);
  Stretch stretch_at(int64_t row, int64_t end) const;
  void point_to_taps(const uint8_t* input, Stretch stretch, const uint8_t** table,
                     int64_t table_stride) const;
  void gather(const uint8_t* input, Stretch stretch, uint8_t* rows) const;

  /// Describes the copy of the input, if there is one.
  IntegerConv conv_;
  int64_t channels_;
  int64_t group_stride_;
  bool is_plain_matrix_;
  /// How many taps of a window's row make one run.
  int64_t joined_taps_ = 1;
  /// Of gathered rows, or zero if there are none.
  int64_t gathered_stride_ = 0;
  PerWorker<uint8_t> gathered_ = {};
  PerWorker<const uint8_t*> tables_ = {};
  const uint8_t* padding_pixel_ = nullptr;
};

}  // namespace kiln::cpu
