#pragma once

#include <cstdint>
#include <filesystem>

namespace kiln {

/// Cores' worth of time that this process may use, rounded up, or 0 for no limit. It is the least
/// that its control group or any group above it allows, in cgroup v1 or v2. `root` is where /proc
/// and /sys lie.
int64_t cpu_quota(const std::filesystem::path& root = "/");

}  // namespace kiln
