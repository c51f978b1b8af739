#include "kernels/gpu/plan.h"

#include <algorithm>

namespace kiln::gpu {

// Each family is defined in the file of its name.
PlanList attention_plans();
PlanList block_plans();
PlanList cache_plans();
PlanList distance_plans();
PlanList elementwise_plans();
PlanList gather_plans();
PlanList line_plans();
PlanList matmul_plans();
PlanList movement_plans();
PlanList quantize_plans();
PlanList resample_plans();
PlanList scatter_plans();
PlanList sort_plans();
PlanList window_plans();

const PlanList& plans() {
  static const PlanList all = [] {
    PlanList joined;
    for (const auto family :
         {attention_plans, block_plans, cache_plans, distance_plans, elementwise_plans,
          gather_plans, line_plans, matmul_plans, movement_plans, quantize_plans, resample_plans,
          scatter_plans, sort_plans, window_plans}) {
      std::ranges::copy(family(), std::back_inserter(joined));
    }
    return joined;
  }();
  return all;
}

const PlanEntry* find_plan(std::string_view op) {
  const auto found = std::ranges::find(plans(), op, &PlanEntry::op);
  return found == plans().end() ? nullptr : &*found;
}

}  // namespace kiln::gpu
