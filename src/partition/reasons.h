#pragma once

#include <string>

#include "partition/config.h"
#include "partition/survey.h"

namespace kiln::partition {

/// Why a part of a plan that the flow made begins where it does, on its device.
std::string reason_for(const Plan& plan, int part, FlowChoice flow, const Survey& survey,
                       const std::vector<Target>& targets);

}  // namespace kiln::partition
