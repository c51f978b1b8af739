#pragma once

#include "common/op_defs/containers.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const MakeSequence& op, TypeRules& rules);
Types infer(const SequenceInsert& op, TypeRules& rules);
Types infer(const SequenceErase& op, TypeRules& rules);
Types infer(const SequenceAt& op, TypeRules& rules);
Types infer(const SequenceLength& op, TypeRules& rules);
Types infer(const SplitToSequence& op, TypeRules& rules);
Types infer(const ConcatSequence& op, TypeRules& rules);
Types infer(const MakeOptional& op, TypeRules& rules);
Types infer(const MakeNone& op, TypeRules& rules);
Types infer(const HasValue& op, TypeRules& rules);
Types infer(const Unwrap& op, TypeRules& rules);

/// Whether the rank of the tensors in a container is known, or else there are none.
bool has_ranked_items(const Type& container);

// The builders that take tensors out of a container throw unless their rank is known.

Value sequence_at(Value sequence, Value position);
Value concat_sequence(Value sequence, int64_t axis, bool new_axis);

/// These two return `x` if it is optional already, or is not.
Value make_optional(Value x);
Value unwrap(Value x);

}  // namespace kiln
