#pragma once

#include "common/op_defs/summary.h"
#include "compiler/ir/graph.h"

namespace kiln {

inline Types infer(const Summarize& /*op*/, TypeRules& /*rules*/) {
  return {{DType::kUint8, {int64_t{sizeof(Summary)}}}};
}

}  // namespace kiln
