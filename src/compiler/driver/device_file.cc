#include "common/base/file.h"
#include "compiler/backends/builtin.h"
#include "compiler/partition/config.h"
#include "kiln/partition.h"

namespace kiln {

DeviceFile DeviceFile::load(const std::filesystem::path& file) {
  const auto mapped =
      with_context([&] { return file.string(); }, [&] { return MappedFile::open(file); });
  return partition::parse_device_file(as_text(mapped->bytes()), file.string(), compiler_registry());
}

DeviceFile DeviceFile::parse(std::string_view yaml) {
  return partition::parse_device_file(yaml, {}, compiler_registry());
}

}  // namespace kiln
