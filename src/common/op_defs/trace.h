#pragma once

#include "common/op_defs/attributes.h"

namespace kiln {

/// (x): a user's event, at the point where `x` has been computed. It has no result, and no device
/// has a kernel for it: the runtime records it when a run is traced.
struct TracePoint {
  static constexpr std::string_view kName = "trace";
  static constexpr bool kHasEffects = true;
  enum class Phase : uint8_t { kInstant = 0, kBegin = 1, kEnd = 2 };

  std::string label;
  Phase phase = Phase::kInstant;
  void fields(auto& visit) { visit("label", label), visit("phase", phase); }
};

}  // namespace kiln
