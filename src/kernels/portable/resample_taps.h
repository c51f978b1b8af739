#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "common/op_defs/resize.h"
#include "kernels/interface/kernel.h"

namespace kiln::portable {

/// In place of an index: the result takes the op's `fill`.
inline constexpr int64_t kOutside = -1;

/// A result is the weighted sum of `count` neighboring rows.
template <class T>
struct Taps {
  int64_t first = kOutside;
  int64_t count = 0;
  const T* weights = nullptr;
};

/// The axis's size before and after, and the values of the op's optional operands.
struct ResampledAxis {
  int64_t length = 0;
  int64_t size = 0;
  std::optional<double> scale;
  double crop_start = 0;
  double crop_end = 1;
};

ResampledAxis resampled_axis(const Resample& op, const KernelCall& call);

/// Those of each result along the axis, in scratch memory. The nearest row is one tap of weight 1.
std::span<const Taps<float>> resample_taps(const Resample& op, const ResampledAxis& axis,
                                           Workspace& workspace);

}  // namespace kiln::portable
