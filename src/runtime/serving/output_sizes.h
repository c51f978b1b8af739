#pragma once

#include <vector>

#include "common/package/contents.h"

namespace kiln::serving {

/// The size of an axis, and which of a request's lengths it follows from.
struct TracedSize {
  static constexpr int kNoLength = -1;
  /// It follows from several, or only a run can tell it.
  static constexpr int kUnknown = -2;

  int64_t value = 0;
  int length = kNoLength;
};

using TracedShape = std::vector<TracedSize>;

/// The shapes of the main program's outputs, from its inputs', by the package's formulas and with
/// no run. It checks nothing, so the values mean nothing for inputs that a run would refuse.
std::vector<TracedShape> trace_output_sizes(const PackageContents& contents,
                                            std::vector<TracedShape> inputs);

}  // namespace kiln::serving
