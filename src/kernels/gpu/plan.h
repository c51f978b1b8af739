#pragma once

#include <functional>
#include <vector>

#include "kernels/gpu/launch.h"
#include "kernels/gpu/source.h"
#include "kernels/interface/bound_view.h"
#include "kernels/interface/kernel.h"

namespace kiln::gpu {

/// How a GPU runs an instruction. The sources depend on no size, and on as few attributes as speed
/// allows, so that instructions share kernels and a new shape builds nothing.
struct Plan {
  std::vector<Source> sources;
  /// The call's tensors lie in the device's memory, and have at most `kMaxElements` each.
  std::function<void(KernelCall&, Queue&)> launch;
};

struct PlanEntry {
  std::string_view op;
  OpSchema (*schema)();
  /// Also takes the type of the instruction's first input, or of its result if it has none.
  Plan (*make)(const Attributes&, DType);
};

using PlanList = std::vector<PlanEntry>;

template <class Op, Plan (*make)(const Op&, DType)>
PlanEntry plan_entry() {
  return {Op::kName, schema_of<Op>, [](const Attributes& attributes, DType dtype) {
            return make(from_attributes<Op>(attributes), dtype);
          }};
}

/// One entry for each op that a GPU runs.
const PlanList& plans();

/// Null if there is none.
const PlanEntry* find_plan(std::string_view op);

/// Null for an input that was left out.
inline Address optional_input(const KernelCall& call, int index) {
  return {call.has_input(index) ? call.input(index).data : nullptr};
}

}  // namespace kiln::gpu
