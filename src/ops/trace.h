#pragma once

#include "ir/graph.h"
#include "opset/trace.h"

namespace kiln {

inline Types infer(const TracePoint& /*op*/, TypeRules& /*rules*/) { return {}; }

}  // namespace kiln
