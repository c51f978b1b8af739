#pragma once

#include "common/op_defs/text.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const JoinStrings& op, TypeRules& rules);
Types infer(const ChangeCase& op, TypeRules& rules);
Types infer(const DropWords& op, TypeRules& rules);
Types infer(const SplitStrings& op, TypeRules& rules);
Types infer(const Tokenize& op, TypeRules& rules);
Types infer(const MatchPattern& op, TypeRules& rules);
Types infer(const CountNgrams& op, TypeRules& rules);

}  // namespace kiln
