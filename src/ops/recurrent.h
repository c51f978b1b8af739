#pragma once

#include "ir/graph.h"
#include "opset/linear_attention.h"
#include "opset/recurrent.h"

namespace kiln {

Types infer(const Rnn& op, TypeRules& rules);
Types infer(const Gru& op, TypeRules& rules);
Types infer(const Lstm& op, TypeRules& rules);
Types infer(const LinearAttention& op, TypeRules& rules);

}  // namespace kiln
