#pragma once

#include "common/op_defs/linear_attention.h"
#include "common/op_defs/recurrent.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const Rnn& op, TypeRules& rules);
Types infer(const Gru& op, TypeRules& rules);
Types infer(const Lstm& op, TypeRules& rules);
Types infer(const LinearAttention& op, TypeRules& rules);

}  // namespace kiln
