#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/device_manager.h"
#include "kiln/metadata.h"

namespace kiln {

class Backend;
class Device;

/// The hardware that Kiln itself runs on.
inline constexpr const char* kHost = "cpu";

/// When a backend may turn weights into a larger form that runs faster.
enum class LargerWeights : uint8_t { kInPackage, kAtLoad, kNever };

/// All that Kiln knows of one backend. The rest of Kiln finds it by name, and names none itself.
struct BackendEntry {
  /// In lower case, as packages store it and as options and device files give it.
  std::string name;
  /// Another name that device files may use, or empty.
  std::string alias;
  /// The kind of device that it runs on, as in `DeviceInfo::backend`. Several backends may share
  /// one.
  std::string hardware;

  /// Lists the machine's devices of that kind. Empty if another entry lists them.
  std::function<std::vector<DeviceInfo>()> find_devices;
  /// Makes the run-time half, which holds the backend's kernels.
  std::function<std::shared_ptr<Device>(const Placement& placement, int threads)> open_device;
  /// Makes the compile-time half, given this entry. Empty in a program that only runs packages.
  std::function<std::shared_ptr<Backend>(const BackendEntry& self, LargerWeights larger)>
      make_backend;

  bool is_host() const { return hardware == kHost; }
};

/// The backends that a loader or a compiler may use.
struct Registry {
  std::vector<BackendEntry> backends;

  /// Null if there is none of that name.
  const BackendEntry* find(std::string_view name) const;
  /// Throws, and lists the backends, if there is none of that name.
  const BackendEntry& at(std::string_view name) const;

  /// Such as "cpu, reference, cuda, opencl".
  std::string names() const;

  /// Of all the entries, in their order.
  std::vector<DeviceInfo> find_devices() const;
};

}  // namespace kiln
