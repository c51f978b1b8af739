#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

/// Has each trace point watch the source of a transpose that nothing else needs, so that tracing a
/// tensor does not cost a change of its layout.
void bypass_traced_transposes(Graph& graph);

}  // namespace kiln
