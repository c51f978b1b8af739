#include "kiln/device_manager.h"

#include <algorithm>
#include <optional>

#include "common/base/error.h"
#include "common/base/interrupt.h"
#include "runtime/devices/builtin.h"

namespace kiln {
namespace {

/// By the package's name for a device: an index into the manager's.
using Assignment = std::map<std::string, size_t>;

std::vector<DeviceInfo> with_host_shared(const std::vector<DeviceInfo>& found, int shares) {
  if (shares < 1) fail("host_devices is {}, and must be at least 1", shares);
  std::vector<DeviceInfo> devices;
  for (const DeviceInfo& device : found) {
    if (device.backend != kHost || shares == 1) {
      devices.push_back(device);
      continue;
    }
    if (shares > device.threads) {
      fail("host_devices is {}, but the process may use {} cores", shares, device.threads);
    }
    for (int i = 0; i < shares; ++i) {
      devices.push_back({fmt::format("{}:{}", kHost, i), device.backend, device.description,
                         device.memory_bytes / shares, device.threads / shares});
    }
  }
  return devices;
}

std::string names_of(const std::vector<DeviceInfo>& devices) {
  std::string text;
  for (const DeviceInfo& device : devices) text += (text.empty() ? "" : ", ") + device.name;
  return text.empty() ? "none" : text;
}

std::string_view hardware_of(const Partition& partition) {
  const BackendEntry* entry = runtime_registry().find(partition.backend);
  return entry ? entry->hardware : partition.backend;
}

/// A package's devices on the host are all parts of one, and any other needs its own.
std::optional<Assignment> assign(const Package& package, const std::vector<DeviceInfo>& devices,
                                 std::vector<bool> is_taken) {
  Assignment assignment;
  std::optional<size_t> host;
  for (const Partition& partition : package.partitions()) {
    if (assignment.contains(partition.device)) continue;
    const bool is_host = hardware_of(partition) == kHost;
    size_t index = 0;
    while (index < devices.size() &&
           (is_taken[index] || devices[index].backend != hardware_of(partition))) {
      ++index;
    }
    if (is_host && host) index = *host;
    if (index == devices.size()) return std::nullopt;
    if (is_host) host = index;
    is_taken[index] = true;
    assignment[partition.device] = index;
  }
  return assignment;
}

}  // namespace

struct DeviceManager::Record {
  std::vector<DeviceInfo> devices;
  std::mutex mutex;
  std::condition_variable released;
  std::vector<bool> is_taken;

  void mark(const Assignment& assignment, bool taken) {
    for (const auto& [name, index] : assignment) is_taken[index] = taken;
  }
};

DeviceManager::DeviceManager(const DeviceManagerOptions& options)
    : record_(std::make_shared<Record>()) {
  std::vector<DeviceInfo>& devices = record_->devices;
  devices = with_host_shared(runtime_registry().find_devices(), options.host_devices);
  for (const std::string& name : options.visible) {
    if (std::ranges::count(devices, name, &DeviceInfo::name) > 0) continue;
    fail("there is no device '{}'; the devices are {}", name, names_of(devices));
  }
  std::erase_if(devices, [&](const DeviceInfo& device) {
    return !options.visible.empty() && std::ranges::count(options.visible, device.name) == 0;
  });
  record_->is_taken.resize(devices.size());
}

const std::vector<DeviceInfo>& DeviceManager::devices() const { return record_->devices; }

std::vector<DeviceInfo> DeviceManager::free_devices() const {
  const std::scoped_lock lock(record_->mutex);
  std::vector<DeviceInfo> free;
  for (size_t i = 0; i < devices().size(); ++i) {
    if (!record_->is_taken[i]) free.push_back(devices()[i]);
  }
  return free;
}

DeviceLease DeviceManager::acquire(const Package& package, Wait wait) const {
  if (!assign(package, devices(), std::vector<bool>(devices().size()))) {
    std::string needs;
    for (const Partition& partition : package.partitions()) {
      needs += fmt::format("{}'{}' ({})", needs.empty() ? "" : ", ", partition.device,
                           partition.backend);
    }
    fail("the package runs on {}, but the devices are {}", needs, names_of(devices()));
  }
  std::unique_lock lock(record_->mutex);
  std::optional<Assignment> assignment;
  const auto is_free = [&] { return (assignment = assign(package, devices(), record_->is_taken)); };
  if (!wait_for(record_->released, lock, wait, [&] { return is_free().has_value(); })) {
    fail("the devices that the package needs are all in use");
  }
  record_->mark(*assignment, true);
  lock.unlock();

  using Devices = std::map<std::string, DeviceInfo>;
  const auto give_back = [record = record_, held = *assignment](const Devices* leased) {
    delete leased;
    const std::scoped_lock releasing(record->mutex);
    record->mark(held, false);
    record->released.notify_all();
  };
  const std::shared_ptr<Devices> leased(new Devices, give_back);
  for (const auto& [name, index] : *assignment) leased->emplace(name, devices()[index]);
  DeviceLease lease;
  lease.devices_ = leased;
  return lease;
}

}  // namespace kiln
