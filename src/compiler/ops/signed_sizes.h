#pragma once

#include <string_view>

#include "compiler/ir/graph.h"

namespace kiln {

/// A fresh symbol that may be negative. No shape can carry such a size from one partition to
/// another, so two older symbols are set aside with it, to stand for its parts where it is cut.
inline Dim new_signed_size(Graph& graph, std::string_view meaning) {
  graph.new_size(fmt::format("the positive part of {}", meaning));
  graph.new_size(fmt::format("the negative part of {}", meaning));
  return graph.new_size(meaning, {-kMaxSize});
}

/// Of a symbol from `new_signed_size`, which is the first less the second.
inline Dims signed_parts(const SizeFacts& facts, int id) {
  return {facts.symbol(id - 2).dim, facts.symbol(id - 1).dim};
}

inline bool is_signed(const SizeFacts& facts, int id) {
  return facts.symbol(id).dim.range().min < 0;
}

}  // namespace kiln
