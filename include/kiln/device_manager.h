#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kiln/package.h"

namespace kiln {

struct BackendInfo {
  /// As `CompileOptions::backend` takes it.
  std::string name;
  /// Whether it runs on the host's processor.
  bool is_host = false;
};

/// The backends that this Kiln has, whether or not the machine has their devices.
std::vector<BackendInfo> backends();

struct DeviceInfo {
  /// Such as "cpu" or "opencl:0".
  std::string name;
  /// A "cpu" device also runs packages for the backend "reference".
  std::string backend;
  std::string description;
  uint64_t memory_bytes = 0;
  /// Of the host's cores, or 0 for another kind of device.
  int threads = 0;
  /// float32, and those of bfloat16 and int8 in which it multiplies matrices faster.
  std::vector<DType> fast_precisions = {DType::kFloat32};
};

/// Devices that are the holder's alone, until its last copy is gone.
class DeviceLease {
 public:
  /// By the package's name for each device.
  const std::map<std::string, DeviceInfo>& devices() const { return *devices_; }

 private:
  friend class DeviceManager;
  std::shared_ptr<const std::map<std::string, DeviceInfo>> devices_;
};

struct DeviceManagerOptions {
  /// The names of the devices to manage. If empty, all.
  std::vector<std::string> visible;
  /// Shares the host's cores and memory among this many devices: "cpu:0", "cpu:1"...
  int host_devices = 1;
};

/// Lists a machine's devices, and hands each to one holder at a time. Copies share their record,
/// and know nothing of other managers or processes.
class DeviceManager {
 public:
  using Wait = std::chrono::nanoseconds;
  static constexpr Wait kNoWait{0};
  static constexpr Wait kWaitForever = Wait::max();

  explicit DeviceManager(const DeviceManagerOptions& options = {});

  const std::vector<DeviceInfo>& devices() const;
  std::vector<DeviceInfo> free_devices() const;

  /// All the devices that the package needs, or none. Throws if they are still taken after `wait`,
  /// and at once if the manager has too few.
  DeviceLease acquire(const Package& package, Wait wait = kNoWait) const;

 private:
  struct Record;
  std::shared_ptr<Record> record_;
};

}  // namespace kiln
