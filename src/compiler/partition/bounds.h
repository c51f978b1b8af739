#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "compiler/ir/graph.h"

namespace kiln::partition {

/// The sizes that memory and time are planned for.
class SizeBounds {
 public:
  /// Makes the graph check each bound as it runs. The names are those of `max_dims`.
  SizeBounds(Graph& graph, const std::map<std::string, int64_t>& max_dims);

  /// Throws unless each dynamic axis of each input has a bound.
  void require_bounded_inputs() const;

  /// With each symbol at its bound, or at 1 if it has none.
  int64_t extent(const Dim& size) const;
  /// For an executable's symbols, which are known only by what they mean.
  std::map<std::string, int64_t> by_meaning() const;

 private:
  int64_t of_symbol(int id) const;

  const Graph& graph_;
  /// By symbol.
  std::map<int, int64_t> bounds_;
  /// By the size's hash.
  mutable std::unordered_map<uint64_t, int64_t> extents_;
};

}  // namespace kiln::partition
