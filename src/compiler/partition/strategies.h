#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/partition/problem.h"

// The ways to make a plan. Each is deterministic, and gives a plan that fits or none.

namespace kiln::partition {

/// Gives each node to the first device that supports it and has room, in as few parts as that
/// allows. A device may get several.
std::optional<Plan> plan_by_support(const Problem& problem);

/// Uses as few devices as it can, and cuts where little crosses.
std::optional<Plan> plan_by_memory(const Problem& problem);

/// Makes the busiest device as idle as it can, with one part on each of at most `most_parts`.
/// Where no such plan fits, it plans by memory.
std::optional<Plan> plan_balanced(const Problem& problem, int most_parts);

/// Spreads tables, with their lookups, by size and cost, and copies the rest onto every device that
/// has room for it.
std::optional<Plan> plan_tables(const Problem& problem);

/// Copies the whole plan onto the devices that it leaves idle, as long as they suffice and it then
/// uses no more than `most_devices`.
void replicate_on_idle_devices(const Problem& problem, int most_devices, Plan& plan);

/// Gives the fast form to each part whose devices have room for it, where it gains most first.
void use_fast_weights(const Problem& problem, Plan& plan);

/// Why no strategy finds a plan: the node, the bytes that it needs, and the most that any device
/// has.
std::string explain_no_fit(const Problem& problem);

}  // namespace kiln::partition
