#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// What lies around a layer that might compute in int8.
struct Surroundings {
  bool is_dynamic = false;
  /// Whether an integer layer before it can write its input as bytes, at no cost.
  bool gets_bytes = false;
  /// Whether an integer layer after it wants bytes.
  bool gives_bytes = false;
};

/// In the time of one multiply-add of a large float GEMM, on a processor with no VNNI.
struct LayerTimes {
  /// Of the direct kernel.
  double in_float = 0;
  double in_integers = 0;
  /// What the conversions around it add to `in_integers`, less what they add to `in_float`.
  double conversions = 0;
};

LayerTimes estimate_times(const Node& layer, Surroundings around);

/// About how much faster this processor is than `LayerTimes::in_integers` says.
double integer_speedup();

/// Whether the direct float kernel would be measurably faster than the integer one with the
/// conversions that it needs or saves. That is so for layers with few channels.
bool is_faster_in_float(const Node& layer, Surroundings around);

}  // namespace kiln
