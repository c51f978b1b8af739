#pragma once

#include <cstdint>

#include "common/base/workspace.h"
#include "kernels/cpu/int8/conv.h"
#include "kernels/cpu/int8/microkernel.h"

namespace kiln::cpu {

/// Some sums, laid out as a micro-kernel leaves them, and where they belong in the output.
struct SumTile {
  int32_t* sums = nullptr;
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
  /// How far the tile that comes next lies from this one. Its memory is fetched meanwhile.
  int64_t rows_to_next = 0;
  int64_t columns_to_next = 0;
};

/// The ways to make bytes of sums, from the quickest to the most general.
enum class RequantizeCase : uint8_t {
  kPlain,  ///< Only a scale below 1, and saturation: what follows most ReLUs.
  kBiased,
  kResidual,
  kThroughFloats,
};

/// An `IntegerEpilogue` made ready for one run, with its scales multiplied together.
struct PreparedEpilogue {
  /// Takes scratch memory. `row_scales` is optional, and multiplies the input's scale.
  PreparedEpilogue(const IntegerConv& conv, const float* row_scales, Workspace& workspace);

  /// Writes the tile's part of the output.
  void finish(const SumTile& tile) const;

  /// Where bytes are written with no `post`, all scales, biases and bounds are in the output's
  /// units. `residual_scale` applies to a float residual too.
  IntegerEpilogue epilogue;
  const float* row_scales;
  RequantizeCase requantize_case = RequantizeCase::kPlain;
  /// For each column, with `IntegerLayout::padded_channels` elements. Sums are to begin at
  /// `initial_sums`, which hold the integer bias and undo the input's zero point.
  int32_t* initial_sums;
  float* scales;
  float* biases;
};

/// Subtracts `by_row[m] * by_column[n]` from each sum. Both count from the tile's corner, and
/// `by_column` is read to the end of a panel.
void subtract_products(const SumTile& tile, const int32_t* by_row, const int32_t* by_column);

}  // namespace kiln::cpu
