#pragma once

#include <string>
#include <vector>

#include "compiler/partition/config.h"
#include "compiler/partition/cost_model.h"

namespace kiln::partition {

struct UserPlan {
  /// It need not fit: the lowered partitions decide that.
  Plan plan;
  /// For each part, its entry in the file.
  std::vector<const PartitionSpec*> specs;
};

/// The partitions that the file lists, in an order in which they can run, on their devices. The
/// cost model's grain must be single nodes. `node_names` are all of the model's, of which some may
/// have been optimized away.
UserPlan plan_as_written(const Config& config, const CostModel& costs,
                         const std::vector<Target>& targets,
                         const std::vector<std::string>& node_names);

}  // namespace kiln::partition
