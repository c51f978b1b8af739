#pragma once

#include "ir/graph.h"
#include "opset/resize.h"
#include "opset/sampling.h"

namespace kiln {

Types infer(const Resample& op, TypeRules& rules);
Types infer(const SamplePoints& op, TypeRules& rules);
Types infer(const RoiPool& op, TypeRules& rules);

}  // namespace kiln
