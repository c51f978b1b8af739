#pragma once

#include <array>

#include "common/op_defs/attributes.h"

// Ops that read or write at computed places, or that find such places. A negative index counts
// from the end, and one that is out of range is an error.

namespace kiln {

/// (x, indices), of one rank. Each index replaces its own coordinate along `axis`.
struct GatherElements {
  static constexpr std::string_view kName = "gather_elements";
  int64_t axis = 0;
  void fields(auto& visit) { visit("axis", axis); }
};

/// (x, indices): the last axis of `indices` holds coordinates in the axes of x that follow the
/// `batch_axes`, which the two share.
struct GatherNd {
  static constexpr std::string_view kName = "gather_nd";
  int64_t batch_axes = 0;
  void fields(auto& visit) { visit("batch_axes", batch_axes); }
};

/// How an update meets the element in its place. Updates apply in row-major order.
enum class Combine : uint8_t { kReplace = 0, kAdd = 1, kMul = 2, kMax = 3, kMin = 4 };

/// (x, indices, updates): x, with the updates where `GatherElements` would read.
struct ScatterElements {
  static constexpr std::string_view kName = "scatter_elements";
  static constexpr std::array kInPlace = {0};
  int64_t axis = 0;
  Combine combine = Combine::kReplace;
  void fields(auto& visit) { visit("axis", axis), visit("combine", combine); }
};

/// (x, indices, updates): x, with the updates where `GatherNd` would read.
struct ScatterNd {
  static constexpr std::string_view kName = "scatter_nd";
  static constexpr std::array kInPlace = {0};
  Combine combine = Combine::kReplace;
  void fields(auto& visit) { visit("combine", combine); }
};

/// The coordinates of the true elements of a bool tensor, as [rank, count].
struct NonZero {
  static constexpr std::string_view kName = "non_zero";
  UnbackedSymbols count;
  void fields(auto& visit) { visit("count", count); }
};

/// The index of the largest or smallest element along `axis`, which becomes 1 long. NaN wins.
struct ArgExtreme {
  static constexpr std::string_view kName = "arg_extreme";
  int64_t axis = 0;
  bool largest = true;
  /// Which of several equal elements is chosen.
  bool last = false;
  void fields(auto& visit) { visit("axis", axis), visit("largest", largest), visit("last", last); }
};

/// The indices of the `k` largest or smallest elements along `axis`, best first. Equal elements
/// keep their order, and NaN counts as the largest.
struct TopK {
  static constexpr std::string_view kName = "top_k";
  int64_t axis = 0;
  Dim k;
  bool largest = true;
  void fields(auto& visit) { visit("axis", axis), visit("k", k), visit("largest", largest); }
};

/// Groups the equal rows of a matrix; NaNs are equal. Gives the first row of each group, the group
/// of each row, and the size of each group.
struct UniqueRows {
  static constexpr std::string_view kName = "unique_rows";
  /// Whether groups ascend, or else come in the order of their first rows.
  bool sorted = true;
  UnbackedSymbols groups;
  void fields(auto& visit) { visit("sorted", sorted), visit("groups", groups); }
};

}  // namespace kiln
