#include "common/base/cpu_quota.h"

#include <gtest/gtest.h>

#include <unistd.h>
#include <fstream>
#include <map>
#include <string>

namespace kiln {
namespace {

/// The quota on a system that has just these files.
int64_t quota_with(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root =
      std::filesystem::path(testing::TempDir()) / ("kiln-cgroups-" + std::to_string(getpid()));
  for (const auto& [path, text] : files) {
    create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  const int64_t quota = cpu_quota(root);
  remove_all(root);
  return quota;
}

constexpr const char* kUnified =
    "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";

TEST(CpuQuota, IsZeroWithoutALimit) {
  EXPECT_EQ(quota_with({}), 0);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"},
                        {"proc/self/mountinfo", kUnified},
                        {"sys/fs/cgroup/cpu.max", "max 100000"}}),
            0);
}

TEST(CpuQuota, IsTheLeastOnTheWayToTheGroup) {
  for (const auto& [group, cores] : {std::pair("/", 8), {"/a", 3}, {"/a/b", 3}, {"/a/b/c", 2}}) {
    EXPECT_EQ(quota_with({{"proc/self/cgroup", std::string("0::") + group},
                          {"proc/self/mountinfo", kUnified},
                          {"sys/fs/cgroup/cpu.max", "800000 100000"},
                          {"sys/fs/cgroup/a/cpu.max", "250000 100000"},
                          {"sys/fs/cgroup/a/b/cpu.max", "max 100000"},
                          {"sys/fs/cgroup/a/b/c/cpu.max", "100000 50000"}}),
              cores)
        << group;
  }
}

TEST(CpuQuota, FollowsAVersion1GroupInsideAContainer) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/id/job\n0::/y"},
                        {"proc/self/mountinfo",
                         "8 1 0:8 /x /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
                         "9 1 0:9 /docker/id /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
                        {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "400000"},
                        {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000"}}),
            4);
}

}  // namespace
}  // namespace kiln
