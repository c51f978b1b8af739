#pragma once

#include "common/base/dtype.h"
#include "common/op_defs/attributes.h"

// Ops that move elements of any type without looking at them. Axes are never negative.

namespace kiln {

/// Costs nothing: lowering makes the result a view of the operand.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Dims shape;
  void fields(auto& visit) { visit("shape", shape); }
};

/// Axis `i` of the result is axis `perm[i]` of the operand.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Ints perm;
  void fields(auto& visit) { visit("perm", perm); }
};

/// Broadcasts the operand to exactly `shape`.
struct Expand {
  static constexpr std::string_view kName = "expand";
  Dims shape;
  void fields(auto& visit) { visit("shape", shape); }
};

struct Tile {
  static constexpr std::string_view kName = "tile";
  Dims repeats;  ///< One for each axis.
  void fields(auto& visit) { visit("repeats", repeats); }
};

/// Along each axis, takes `shape` elements from `starts` on, `steps` apart. Steps may be negative.
/// The kernel refuses a slice that reaches outside the operand.
struct Slice {
  static constexpr std::string_view kName = "slice";
  Dims starts;
  Dims steps;
  Dims shape;
  void fields(auto& visit) {
    visit("starts", starts), visit("steps", steps), visit("shape", shape);
  }
};

struct Concat {
  static constexpr std::string_view kName = "concat";
  int64_t axis = 0;
  void fields(auto& visit) { visit("axis", axis); }
};

/// (x, fill), where `fill` is a scalar that only `kConstant` has. Amounts are for each axis. A
/// negative amount crops, before any padding.
struct Pad {
  static constexpr std::string_view kName = "pad";
  enum class Mode : uint8_t { kConstant = 0, kEdge = 1, kReflect = 2, kWrap = 3 };
  Mode mode = Mode::kConstant;
  Dims before;
  Dims after;
  void fields(auto& visit) { visit("mode", mode), visit("before", before), visit("after", after); }
};

/// (x, indices): takes slices along `axis`. A negative index counts from the end, and one that is
/// out of range is an error.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int64_t axis = 0;
  void fields(auto& visit) { visit("axis", axis); }
};

}  // namespace kiln
