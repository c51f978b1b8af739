#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/error.h"
#include "common/registry/registry.h"
#include "kiln/partition.h"

// What a device file says. docs/partitioning.md describes each key.

namespace kiln {
DeviceFile make_device_file(partition::Config config);
}

namespace kiln::partition {

/// A name that can be checked only against the model or the backends, with its place in the file.
struct Mention {
  std::string name;
  int line = 0;
};

struct BackendOption {
  Mention key;
  bool value = false;
};

struct DeviceSpec {
  std::string name;
  int line = 0;
  /// As `Backend::name` spells it.
  std::string backend;
  bool is_host = false;
  /// Which of its backend's GPUs it is.
  int index = 0;
  std::vector<int> cores;
  int threads = 0;
  std::optional<int64_t> memory;
  /// 0 for no limit.
  int64_t input_limit = 0;
  std::optional<int64_t> sram_capacity;
  std::optional<double> peak_compute;
  std::optional<double> dram_bandwidth;
  std::optional<double> sram_bandwidth;
  std::optional<double> link_bandwidth;
  /// Kinds of nodes. If none are allowed by name, all are.
  std::vector<Mention> allowed;
  std::vector<Mention> denied;
  std::vector<BackendOption> options;
};

struct PartitionSpec {
  std::string name;
  int line = 0;
  /// A name that ends in '*' stands for all that begin so.
  std::vector<Mention> nodes;
  /// Indices of devices. If there are none, logical devices are matched to those of `backend`.
  std::vector<int> devices;
  std::string backend;
  std::vector<int> logical_ids;
  int replicas = 1;
  int threads = 0;
  std::vector<Mention> in_sram;
  std::vector<BackendOption> options;
};

enum class Strategy : uint8_t { kAuto, kSupport, kMemory, kBalanced, kUser, kTables };

struct Config {
  /// The file's path, if it has one.
  std::string source;
  std::vector<DeviceSpec> devices;
  Strategy strategy = Strategy::kAuto;
  int contexts = 1;
  /// The most devices that one copy of a balanced plan takes, or 0 for all.
  int stages = 0;
  /// The most devices to fill with copies, or 0 to make none.
  int saturate = 0;
  std::vector<PartitionSpec> partitions;

  /// Such as "devices.yaml, ", and "devices.yaml, line 3".
  std::string prefix() const;
  std::string place(int line) const { return fmt::format("{}line {}", prefix(), line); }

  template <class... Args>
  [[noreturn]] void fail_at(int line, fmt::format_string<Args...> format, Args&&... args) const {
    fail("{}: {}", place(line), fmt::format(format, std::forward<Args>(args)...));
  }
};

/// `source` is the path to name in errors, or empty.
DeviceFile parse_device_file(std::string_view text, std::string source, const Registry& registry);

}  // namespace kiln::partition
