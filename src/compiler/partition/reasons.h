#pragma once

#include <string>

#include "compiler/partition/config.h"
#include "compiler/partition/cost_model.h"

namespace kiln::partition {

/// Why a part of a plan that the strategy made begins where it does, on its device.
std::string reason_for(const Plan& plan, int part, Strategy strategy, const CostModel& costs,
                       const std::vector<Target>& targets);

}  // namespace kiln::partition
