#include "commands.h"
#include "kiln/device_manager.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

void devices_command() {
  const DeviceManager manager;
  std::vector<Row> rows = {{"Device", "Backend", "Memory", "Fast precisions", "Description"}};
  for (const DeviceInfo& device : manager.devices()) {
    std::string precisions;
    for (const DType dtype : device.fast_precisions) {
      precisions.append(precisions.empty() ? "" : ", ").append(dtype_name(dtype));
    }
    rows.push_back({device.name, device.backend, bytes_text(device.memory_bytes), precisions,
                    device.description});
  }
  print_table("<<><<", std::move(rows));
}

}  // namespace

void add_devices_command(const Command& program) {
  program.subcommand("devices", "List the processor, and the GPUs that CUDA and OpenCL find")
      .on_run(devices_command);
}

}  // namespace kiln::tool
