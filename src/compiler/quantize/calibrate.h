#pragma once

#include "kiln/profile.h"
#include "kiln/quantize.h"

namespace kiln {

/// The real numbers that a tensor's integers should cover. It always includes 0.
struct CalibratedRange {
  float min = 0;
  float max = 0;
};

/// Reads a range from a histogram, by the options' `calibration`, `percentile`, `schema` and
/// `precision`. The result lies within the profiled range, once that is widened to include 0.
CalibratedRange calibrate(const TensorProfile& tensor, const QuantizeOptions& options);

}  // namespace kiln
