#pragma once

#include <vector>

#include "common/package/executable.h"
#include "compiler/lower/schedule.h"

namespace kiln {

struct MemoryPlan {
  /// A constant's slot has, for now, the index of its buffer as its `constant`.
  std::vector<Slot> slots;
  /// For each buffer.
  std::vector<int> slot_of;
};

/// Gives buffers that are never alive together the same slot. `is_late` says which have a shape
/// that is unknown on entry. With `hands_over_results`, each result gets memory of its own.
MemoryPlan plan_memory(const Schedule& schedule, const std::vector<bool>& is_late,
                       bool hands_over_results);

}  // namespace kiln
