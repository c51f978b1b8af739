#include "common/base/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "common/base/integer.h"

// The formats are those of cgroups(7) and proc_pid_mountinfo(5).

namespace kiln {
namespace {

namespace fs = std::filesystem;

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

struct ControlGroup {
  fs::path path;
  bool is_v2 = true;
};

/// Each line is "id:controllers:path". The v2 hierarchy names no controllers, and governs the CPU
/// only if no v1 hierarchy does.
ControlGroup own_cpu_group(const fs::path& root) {
  ControlGroup group;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (lists_cpu(controllers)) return {path, false};
    if (controllers.empty()) group.path = path;
  }
  return group;
}

int64_t quota_in(const fs::path& folder, bool is_v2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (is_v2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

/// The least quota from the top of a mount down to the group that lies at `below` in it.
int64_t least_quota(fs::path folder, const fs::path& below, bool is_v2) {
  int64_t least = quota_in(folder, is_v2);
  for (const fs::path& name : below) {
    const int64_t quota = quota_in(folder /= name, is_v2);
    if (quota > 0) least = least > 0 ? std::min(least, quota) : quota;
  }
  return least;
}

}  // namespace

int64_t cpu_quota(const fs::path& root) {
  const ControlGroup group = own_cpu_group(root);
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    std::string unused, top, mount_point, type, options;
    std::istringstream(line) >> unused >> unused >> unused >> top >> mount_point;
    std::istringstream(line.substr(separator)) >> unused >> type >> unused >> options;
    if (group.is_v2 ? type != "cgroup2" : !lists_cpu(options)) continue;
    // A container mounts only its own part of the hierarchy, whose top is then `top`.
    fs::path below = group.path.lexically_relative(top);
    if (below.empty() || *below.begin() == "..") below = ".";
    return least_quota(root / fs::path(mount_point).relative_path(), below, group.is_v2);
  }
  return 0;
}

}  // namespace kiln
