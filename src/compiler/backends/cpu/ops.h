#pragma once

#include "common/op_defs/cpu/float.h"
#include "compiler/ir/graph.h"

namespace kiln {

Types infer(const PackMatrix& op, TypeRules& rules);
Types infer(const PackFilter& op, TypeRules& rules);
Types infer(const PackedMatMul& op, TypeRules& rules);
Types infer(const PackedConv& op, TypeRules& rules);
Types infer(const ConvChain& op, TypeRules& rules);
Types infer(const ConvConcat& op, TypeRules& rules);
Types infer(const Fused& op, TypeRules& rules);
Types infer(const CopyViews& op, TypeRules& rules);
Types infer(const GroupNorm& op, TypeRules& rules);
Types infer(const SamplePixels& op, TypeRules& rules);
Types infer(const RoiAlign& op, TypeRules& rules);
Types infer(const StridedAttention& op, TypeRules& rules);
Types infer(const StridedMatMul& op, TypeRules& rules);
Types infer(const PackedLstm& op, TypeRules& rules);
Types infer(const PackedGru& op, TypeRules& rules);

}  // namespace kiln
