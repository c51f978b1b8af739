#pragma once

#include <map>
#include <string>

#include "compiler/ir/graph.h"

namespace kiln {

/// By an input's name and one of its axes.
using ByInputAxis = std::map<std::pair<std::string, size_t>, std::string>;

/// Finds the axes along which an input's entries change one another's results, as they do through a
/// sum or a scale over the batch, and names a node that mixes them. It reports only what it can
/// follow, so an axis that is absent may still be mixed. `fixed_names` has the model's names for
/// the axes that were dynamic before they were fixed.
ByInputAxis find_mixed_axes(const Graph& graph, const ByInputAxis& fixed_names);

}  // namespace kiln
