#pragma once

#include "common/op_defs/trace.h"
#include "compiler/ir/graph.h"

namespace kiln {

inline Types infer(const TracePoint& /*op*/, TypeRules& /*rules*/) { return {}; }

}  // namespace kiln
