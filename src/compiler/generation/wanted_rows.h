#pragma once

#include "compiler/ir/graph.h"

namespace kiln::generation {

/// Gathers `wanted` from the first axis of a graph's only output, and leaves the old nodes unused.
/// The layers that serve nothing else compute only those rows: in a transformer, all that follow
/// the last attention.
Value wanted_rows(Value output, Value wanted);

}  // namespace kiln::generation
