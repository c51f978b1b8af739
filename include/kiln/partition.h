#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

namespace kiln {

namespace partition {
struct Config;
}

/// The devices that a model may use, and how to spread it over them. Glow's files load too.
class DeviceFile {
 public:
  static DeviceFile load(const std::filesystem::path& file);
  static DeviceFile parse(std::string_view yaml);

 private:
  friend const partition::Config& config_of(const DeviceFile& file) { return *file.config_; }
  friend DeviceFile make_device_file(partition::Config config);

  DeviceFile() = default;

  std::shared_ptr<const partition::Config> config_;
};

}  // namespace kiln
