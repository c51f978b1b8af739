#pragma once

#include <optional>
#include <vector>

#include "compiler/partition/problem.h"

namespace kiln::partition {

/// Places the heaviest weights first, and then fills the devices around them. It finds plans that
/// taking the nodes in order would miss, but pays no heed to time.
std::optional<Plan> pack_heaviest_first(const Problem& problem);

/// The nodes of each label, in as few parts as their dependencies allow. Until the caller changes
/// it, a part's one device is its label.
Plan gather_by_label(const Problem& problem, const std::vector<int>& labels);

}  // namespace kiln::partition
