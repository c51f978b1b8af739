#include "compiler/partition/config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <set>

#include "common/base/thread_pool.h"
#include "compiler/partition/config_values.h"
#include "compiler/partition/quantity.h"
#include "compiler/yaml/text.h"

namespace kiln {
namespace partition {
namespace {

using yaml::Field;
using yaml::folded;
using yaml::Keys;
using yaml::Record;

constexpr size_t kMostBytes = 4 << 20;
constexpr int kMostDevices = 256;
constexpr int kMostCopies = 64;

const Keys kFileKeys = {"devices", "flow", "contexts", "stages", "saturate", "partitions"};
const Keys kDeviceKeys = {"name",           "backendName",       "count",       "memory",
                          "inputCountMax",  "sramCapacity",      "peakCompute", "peakDramBw",
                          "peakSramBw",     "peakPCIeBw",        "cores",       "threads",
                          "supportedNodes", "nonSupportedNodes", "deviceID",    "platformID",
                          "options",        "parameters"};
const Keys kPartitionKeys = {"name",       "nodes",   "device",           "backendName",
                             "logicalIDs", "options", "replicationCount", "hints"};
const Keys kHintKeys = {"executionUnits", "SRAMPrioritization"};
/// In the order of `Strategy`.
const Keys kStrategies = {"auto", "support", "memory", "balanced", "user", "tables"};

const BackendEntry& read_backend(const Field& field, const Registry& registry) {
  const std::string name = folded(field.text());
  for (const BackendEntry& entry : registry.backends) {
    if (name == folded(entry.name) || (!entry.alias.empty() && name == entry.alias)) return entry;
  }
  field.refuse(
      fmt::format("unknown backend '{}'; the backends are {}", field.text(), registry.names()));
}

std::vector<BackendOption> read_options(const Record& record) {
  std::vector<BackendOption> options;
  if (const Field* map = record.find("options")) {
    for (const Field& each : map->entries()) {
      options.push_back({{each.key(), each.line()}, each.parse(parse_truth)});
    }
  }
  return options;
}

DeviceSpec read_device(const Record& record, int line, const Registry& registry) {
  const std::string name = record.require("name").text();
  const BackendEntry& backend = read_backend(record.require("backendName"), registry);
  DeviceSpec device{name, line, backend.name, backend.is_host()};
  const int index = read_whole(record, "deviceID", 0, 0, kMostDevices);
  if (!device.is_host) device.index = index;
  if (read_whole(record, "platformID", 0, 0, kMostDevices) != 0 && !device.is_host) {
    record.require("platformID").refuse("give only deviceID, as `kiln devices` numbers them");
  }
  for (const Field& range : read_list(record, "cores")) {
    if (!device.is_host) range.refuse("only a CPU device has cores");
    for (const int core : range.parse(parse_core_range)) {
      if (std::ranges::count(device.cores, core) == 0) device.cores.push_back(core);
    }
  }
  device.threads = read_whole(record, "threads", 0, 1, ThreadPool::kMaxThreads);
  device.memory = read_quantity(record, "memory", Unit::kBytes);
  device.input_limit = read_whole(record, "inputCountMax", 0, 0, INT_MAX);
  device.sram_capacity = read_quantity(record, "sramCapacity", Unit::kBytes);
  device.peak_compute = read_quantity(record, "peakCompute", Unit::kOperationsPerSecond);
  device.dram_bandwidth = read_quantity(record, "peakDramBw", Unit::kBytesPerSecond);
  device.sram_bandwidth = read_quantity(record, "peakSramBw", Unit::kBytesPerSecond);
  device.link_bandwidth = read_quantity(record, "peakPCIeBw", Unit::kBytesPerSecond);
  device.allowed = read_mentions(record, "supportedNodes");
  device.denied = read_mentions(record, "nonSupportedNodes");
  device.options = read_options(record);
  return device;
}

/// `count` devices share out the cores, and take GPUs in turn.
void add_devices(const Field& entry, const Registry& registry, Config& config) {
  Record record(entry, kDeviceKeys);
  if (const Field* parameters = record.find("parameters")) {
    record.add(read_parameters(*parameters), kDeviceKeys);
  }
  const DeviceSpec all = read_device(record, entry.line(), registry);
  const int count = read_whole(record, "count", 1, 1, kMostDevices);
  if (all.cores.size() % count != 0) {
    record.require("cores").refuse(
        fmt::format("{} cores do not divide among {} devices", all.cores.size(), count));
  }
  for (int i = 0; i < count; ++i) {
    DeviceSpec device = all;
    if (count > 1) device.name += std::to_string(i);
    if (!device.is_host) device.index += i;
    const auto share = std::ssize(all.cores) / count;
    device.cores.assign(all.cores.begin() + i * share, all.cores.begin() + (i + 1) * share);
    if (std::ranges::count(config.devices, device.name, &DeviceSpec::name) > 0) {
      entry.refuse(fmt::format("there is already a device named '{}'", device.name));
    }
    config.devices.push_back(std::move(device));
  }
  if (config.devices.size() > kMostDevices) {
    entry.refuse(fmt::format("there are more than {} devices", kMostDevices));
  }
}

int find_device(const Config& config, const Mention& mention) {
  const auto found = std::ranges::find(config.devices, mention.name, &DeviceSpec::name);
  if (found != config.devices.end()) return static_cast<int>(found - config.devices.begin());
  Keys names;
  for (const DeviceSpec& device : config.devices) names.push_back(device.name);
  config.fail_at(mention.line, "unknown device '{}'; the devices are {}", mention.name,
                 fmt::join(names, ", "));
}

PartitionSpec read_partition(const Field& entry, const Registry& registry, const Config& config) {
  const Record record(entry, kPartitionKeys);
  PartitionSpec part{record.require("name").text(), entry.line(), read_mentions(record, "nodes")};
  if (std::ranges::count(config.partitions, part.name, &PartitionSpec::name) > 0) {
    entry.refuse(fmt::format("there is already a partition named '{}'", part.name));
  }
  std::set<int> devices;
  for (const Mention& name : read_mentions(record, "device"))
    devices.insert(find_device(config, name));
  part.devices.assign(devices.begin(), devices.end());
  if (const Field* backend = record.find("backendName"))
    part.backend = read_backend(*backend, registry).name;
  std::set<int> ids;
  for (const Field& id : read_list(record, "logicalIDs"))
    ids.insert(read_whole(id, 0, kMostDevices));
  part.logical_ids.assign(ids.begin(), ids.end());
  if (!devices.empty() && (!part.backend.empty() || !ids.empty())) {
    entry.refuse("give either 'device', or 'backendName' and 'logicalIDs'");
  }
  part.replicas = read_whole(record, "replicationCount", 1, 1, kMostCopies);
  part.options = read_options(record);
  if (const Field* field = record.find("hints")) {
    const Record hints(*field, kHintKeys);
    part.threads = read_whole(hints, "executionUnits", 0, 0, ThreadPool::kMaxThreads);
    part.in_sram = read_mentions(hints, "SRAMPrioritization");
  }
  return part;
}

void read_settings(const Record& record, const Registry& registry, Config& config) {
  config.contexts = read_whole(record, "contexts", 1, 1, kMostCopies);
  config.stages = read_whole(record, "stages", 0, 1, kMostDevices);
  if (const Field* field = record.find("saturate")) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(field->text()[0])) != 0;
    config.saturate = is_number                   ? read_whole(*field, 2, kMostDevices)
                      : field->parse(parse_truth) ? kMostDevices
                                                  : 0;
  }
  for (const Field& entry : record.items("partitions")) {
    config.partitions.push_back(read_partition(entry, registry, config));
  }
  if (const Field* field = record.find("flow")) {
    const auto found = std::ranges::find(kStrategies, folded(field->text()));
    if (found == kStrategies.end()) {
      field->refuse(fmt::format("unknown flow '{}'; they are {}", field->text(),
                                fmt::join(kStrategies, ", ")));
    }
    config.strategy = static_cast<Strategy>(found - kStrategies.begin());
    if (config.strategy == Strategy::kUser && config.partitions.empty()) {
      field->refuse("'flow: user' needs 'partitions'");
    }
  }
  for (const PartitionSpec& part : config.partitions) {
    if (part.nodes.empty() && part.devices.empty() && part.backend.empty() &&
        part.logical_ids.empty()) {
      continue;
    }
    if (config.strategy == Strategy::kAuto) config.strategy = Strategy::kUser;
    if (config.strategy == Strategy::kUser) continue;
    config.fail_at(part.line, "the flow '{}' chooses the nodes and the device of partition '{}'",
                   kStrategies[static_cast<int>(config.strategy)], part.name);
  }
}

yaml::Node only_document(std::string_view text, const Config& config) {
  std::vector<yaml::Node> documents = yaml::load_documents(std::string(text), config.prefix());
  std::erase_if(documents, [](const yaml::Node& document) { return document.is_null(); });
  if (documents.size() > 1)
    config.fail_at(documents[1].line(), "a second YAML document begins here");
  return documents.empty() ? yaml::Node() : documents[0];
}

}  // namespace

std::string Config::prefix() const { return (source.empty() ? "the device file" : source) + ", "; }

DeviceFile parse_device_file(std::string_view text, std::string source, const Registry& registry) {
  Config config{std::move(source)};
  if (text.size() > kMostBytes) config.fail_at(1, "a device file may have at most 4 MiB");
  const yaml::Node document = only_document(text, config);
  const std::string prefix = config.prefix();
  const Field root(document, prefix);
  if (document.is_scalar()) root.refuse("it must be a list of devices, or a map with 'devices'");
  const std::optional<Record> record =
      document.is_map() ? std::optional(Record(root, kFileKeys)) : std::nullopt;
  for (const Field& entry : (record ? record->require("devices") : root).items()) {
    add_devices(entry, registry, config);
  }
  if (config.devices.empty()) root.refuse("it lists no devices");
  if (record) read_settings(*record, registry, config);
  return make_device_file(std::move(config));
}

}  // namespace partition

DeviceFile make_device_file(partition::Config config) {
  DeviceFile file;
  file.config_ = std::make_shared<const partition::Config>(std::move(config));
  return file;
}

}  // namespace kiln
