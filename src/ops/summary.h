#pragma once

#include "ir/graph.h"
#include "opset/summary.h"

namespace kiln {

inline Types infer(const Summarize& /*op*/, TypeRules& /*rules*/) {
  return {{DType::kUint8, {int64_t{sizeof(Summary)}}}};
}

}  // namespace kiln
