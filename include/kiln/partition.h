#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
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

  /// For Kiln's own use: `Config` is not public.
  const partition::Config& config() const { return *config_; }

 private:
  explicit DeviceFile(partition::Config config);

  std::shared_ptr<const partition::Config> config_;
};

struct PartitionOptions {
  /// Takes the place of `CompileOptions::backend`.
  std::optional<DeviceFile> devices;
  /// The largest sizes that a run may give to dynamic axes, named as in `CompileOptions::dims`. A
  /// node's name bounds the sizes that it finds as it runs. Memory is planned for these.
  std::map<std::string, int64_t> max_dims;
  /// How many partitions compile at once, or 0 for one on each core. It never changes the package.
  int jobs = 0;
};

}  // namespace kiln
