#pragma once

#include "common/op_defs/data_dependent_shapes.h"

// Conditions are bool scalars. Captures are the outer values that a region reads.

namespace kiln {

/// (condition, the first region's captures..., the second's...): the results of the first region if
/// the condition holds, and otherwise those of the second.
struct If {
  static constexpr std::string_view kName = "if";
  int then_captures = 0;
  DataDependentShapes shapes;
  void fields(auto& visit) { visit("then_captures", then_captures), visit("shapes", shapes); }
};

/// (limit, condition, carried..., captures...) to (carried..., collected...). While the condition
/// holds, and at most `limit` times, its region maps (iteration, carried..., captures...) to
/// (condition, carried..., one tensor for each collected result...). The limit and the iteration
/// are int64 scalars.
struct Loop {
  static constexpr std::string_view kName = "loop";
  enum class Collect : uint8_t {
    kStacked = 0,  ///< Along a new first axis, so every iteration must give the same shape.
    kInSequence = 1,
  };
  int carried = 0;
  Collect collect = Collect::kStacked;
  DataDependentShapes shapes;
  void fields(auto& visit) {
    visit("carried", carried), visit("collect", collect), visit("shapes", shapes);
  }
};

/// (condition): ends the run with `message` unless the condition is `expected`. It has no results.
struct Guard {
  static constexpr std::string_view kName = "guard";
  static constexpr bool kHasEffects = true;
  bool expected = true;
  std::string message;
  void fields(auto& visit) { visit("expected", expected), visit("message", message); }
};

}  // namespace kiln
