#pragma once

#include "common/op_defs/attributes.h"

// What classical machine learning needs beside trees: tables, maps and support vectors.

namespace kiln {

/// The int64 position of each element among the keys, or their number if it is not one. Of equal
/// keys the last counts, and NaN equals NaN. The operand's type picks the list of keys.
struct Lookup {
  static constexpr std::string_view kName = "lookup";
  Ints integers;
  std::vector<double> floats;
  std::vector<std::string> strings;
  /// Whether an element that is not a key is an error.
  bool required = false;

  int64_t key_count() const {
    return std::ssize(integers) + std::ssize(floats) + std::ssize(strings);
  }
  void fields(auto& visit) {
    visit("integers", integers), visit("floats", floats), visit("strings", strings);
    visit("required", required);
  }
};

/// (keys [K], values [N, K]) to a sequence of N maps.
struct ZipMap {
  static constexpr std::string_view kName = "zip_map";
};

/// (map, keys [K], fallback) to the K values. The scalar `fallback` stands in for a missing one.
struct MapGet {
  static constexpr std::string_view kName = "map_get";
};

/// The values of a map with int64 keys, in the order of the keys.
struct MapValues {
  static constexpr std::string_view kName = "map_values";
  UnbackedSymbols count;
  void fields(auto& visit) { visit("count", count); }
};

/// From the float32 probabilities [N, pairs] that class i beats class j, for (0, 1), (0, 2), ...,
/// (1, 2), ..., estimates those of the classes, [N, classes].
struct CouplePairs {
  static constexpr std::string_view kName = "couple_pairs";
  int64_t classes = 2;
  void fields(auto& visit) { visit("classes", classes); }
};

}  // namespace kiln
