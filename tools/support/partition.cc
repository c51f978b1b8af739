#include "support/partition.h"

#include <fmt/format.h>

#include <memory>

#include "support/text.h"

namespace kiln::tool {
namespace {

std::string limit_text(const Partition& partition) {
  const uint64_t limit = partition.placement.memory_limit;
  return limit > 0 ? bytes_text(limit) : "-";
}

}  // namespace

void add_partition_options(const Command& command, ModelArguments& model) {
  CompileOptions& options = model.options;
  const auto read_later = [&model](const std::string& file) {
    model.deferred.emplace_back(
        [file](CompileOptions& complete) { complete.devices = DeviceFile::load(file); });
  };
  command.option("--devices", "FILE", "Spread the model over the devices of a YAML file",
                 read_later);
  const auto bound = [&options](const std::string& text) {
    const auto [axis, size] = split_assignment(text, true);
    assign_once(options.max_dims, axis, parse_integer(size, 1));
  };
  command.option("--max-dim", "NAME=N", "The largest size of a dynamic axis", bound).repeated();
  command.option("--jobs", "N", "Partitions to compile at once (default: one for each core)",
                 into(options.jobs, 1, 1024));
}

void print_partitions(const Package& package) {
  if (package.partitions().at(0).forecast.reason.empty()) {
    const Partition& only = package.partitions()[0];
    return print_table("~~<>",
                       {{"Partition", "Device", "Backend", "Memory"},
                        {only.name, only.device, only.backend, bytes_text(only.memory_bytes)}});
  }
  std::vector<Row> rows = {
      {"Partition", "Device", "Backend", "Memory", "Limit", "Weights", "In", "Out", "Time"}};
  for (const Partition& each : package.partitions()) {
    const Forecast& forecast = each.forecast;
    rows.push_back({each.name, each.device, each.backend, bytes_text(each.memory_bytes),
                    limit_text(each), bytes_text(forecast.weight_bytes),
                    bytes_text(forecast.input_bytes), bytes_text(forecast.output_bytes),
                    duration_text(forecast.seconds)});
  }
  print_table("~~<>>>>>>", std::move(rows));
  fmt::print("\n");
  for (const Partition& each : package.partitions()) {
    fmt::print("{}: {}\n", printable(each.name), printable(each.forecast.reason));
  }
}

void print_device_usage(const Package& package, const std::vector<DeviceUsage>& usage) {
  std::vector<Row> rows = {{"Device", "Limit", "Predicted", "Measured", "Runs"}};
  for (const DeviceUsage& device : usage) {
    uint64_t predicted = 0;
    std::string limit;
    for (const Partition& each : package.partitions()) {
      if (each.device == device.device) predicted += each.memory_bytes, limit = limit_text(each);
    }
    rows.push_back({device.device, limit, bytes_text(predicted), bytes_text(device.peak_bytes),
                    std::to_string(device.runs)});
  }
  print_table("~>>>>", std::move(rows));
}

std::vector<std::string> partition_caption(const Package& package, int index) {
  const Partition& partition = package.partitions()[index];
  const Forecast& forecast = partition.forecast;
  std::string devices = partition.device;
  for (const Partition& each : package.partitions()) {
    if (each.copy_of == index) devices += ", " + each.device;
  }
  std::vector<std::string> lines = {
      fmt::format("{} on {} ({})", partition.name, devices, partition.backend),
      fmt::format("{}, {}; {} in, {} out", bytes_text(partition.memory_bytes),
                  duration_text(forecast.seconds), bytes_text(forecast.input_bytes),
                  bytes_text(forecast.output_bytes))};
  for (const std::string& reason : split(forecast.reason, ';')) lines.push_back(reason);
  return lines;
}

}  // namespace kiln::tool
