#pragma once

#include <span>

#include "compiler/ir/graph.h"

// Following the entries of an axis, such as the rows of a batch, from a node's input to its result.

namespace kiln {

struct AxisPlace {
  static constexpr int kUnknown = -1;

  /// The axis that holds the entries, perhaps merged with others.
  int axis = kUnknown;
  /// The steps along it from one entry to the next.
  Dim step = 1;

  bool operator==(const AxisPlace&) const = default;
};

/// What becomes of an input's axis.
struct Fate {
  enum Kind : uint8_t { kMoved, kCombined, kLost } kind;
  int axis = AxisPlace::kUnknown;
};

/// For any op but a reshape. `fills_axis` says that the axis holds nothing but the entries.
Fate fate_of(const Node& node, int input, int axis, bool fills_axis);

/// Where `count` entries lie after a reshape. It is unknown if they are spread over several axes.
AxisPlace reshaped(const AxisPlace& place, const Dim& count, std::span<const Dim> from,
                   std::span<const Dim> to);

inline bool is_multiple(const Dim& size, const Dim& factor) {
  return floor_div(size, factor) * factor == size;
}

}  // namespace kiln
