#pragma once

#include "ir/graph.h"
#include "opset/text.h"

namespace kiln {

Types infer(const JoinStrings& op, TypeRules& rules);
Types infer(const ChangeCase& op, TypeRules& rules);
Types infer(const DropWords& op, TypeRules& rules);
Types infer(const SplitStrings& op, TypeRules& rules);
Types infer(const Tokenize& op, TypeRules& rules);
Types infer(const MatchPattern& op, TypeRules& rules);
Types infer(const CountNgrams& op, TypeRules& rules);

}  // namespace kiln
