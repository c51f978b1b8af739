#pragma once

#include "compiler/ir/graph.h"

namespace kiln::partition {

/// The largest constant that some lookup reads, or null if there is none that has rows to split.
Value largest_table(const Graph& graph);

/// Replaces each lookup in the table by one in each of `count` runs of its rows.
void split_table(Value table, int64_t count);

}  // namespace kiln::partition
