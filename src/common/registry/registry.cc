#include "common/registry/registry.h"

#include <algorithm>

#include "common/base/error.h"

namespace kiln {

const BackendEntry* Registry::find(std::string_view name) const {
  const auto found = std::ranges::find(backends, name, &BackendEntry::name);
  return found == backends.end() ? nullptr : &*found;
}

const BackendEntry& Registry::at(std::string_view name) const {
  const BackendEntry* entry = find(name);
  if (!entry) fail("there is no backend '{}'; the backends are {}", name, names());
  return *entry;
}

std::string Registry::names() const {
  std::string text;
  for (const BackendEntry& entry : backends) text += (text.empty() ? "" : ", ") + entry.name;
  return text;
}

std::vector<DeviceInfo> Registry::find_devices() const {
  std::vector<DeviceInfo> devices;
  for (const BackendEntry& entry : backends) {
    if (entry.find_devices) std::ranges::move(entry.find_devices(), std::back_inserter(devices));
  }
  return devices;
}

}  // namespace kiln
