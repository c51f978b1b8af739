#include "compiler/partition/config.h"

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <climits>
#include <set>

#include "common/base/file.h"
#include "common/base/thread_pool.h"
#include "compiler/partition/fields.h"
#include "compiler/partition/quantity.h"
#include "compiler/yaml/text.h"
#include "kiln/partition.h"

namespace kiln {
namespace partition {
namespace {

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

std::string read_backend(const Field& field) {
  std::string name = folded(field.text());
  if (name == "interpreter") return "reference";
  if (name == "cpu" || name == "reference" || name == "opencl" || name == "cuda") return name;
  field.refuse(fmt::format(
      "unknown backend '{}'; the backends are CPU, OpenCL, CUDA and reference (or Interpreter)",
      field.text()));
}

std::vector<BackendOption> read_options(const Record& record) {
  std::vector<BackendOption> options;
  if (const Field* map = record.find("options")) {
    for (const Field& each : map->entries()) {
      options.push_back({{each.key(), each.line()}, each.truth()});
    }
  }
  return options;
}

DeviceSpec read_device(const Record& record, int line) {
  DeviceSpec device{record.require("name").text(), line,
                    read_backend(record.require("backendName"))};
  const int index = record.whole("deviceID", 0, 0, kMostDevices);
  if (!device.is_host()) device.index = index;
  if (record.whole("platformID", 0, 0, kMostDevices) != 0 && !device.is_host()) {
    record.require("platformID").refuse("give only deviceID, as `kiln devices` numbers them");
  }
  for (const Field& range : record.items("cores")) {
    if (!device.is_host()) range.refuse("only a CPU device has cores");
    for (const int core : range.cores()) {
      if (std::ranges::count(device.cores, core) == 0) device.cores.push_back(core);
    }
  }
  device.threads = record.whole("threads", 0, 1, ThreadPool::kMaxThreads);
  device.memory = record.quantity("memory", Unit::kBytes);
  device.input_limit = record.whole("inputCountMax", 0, 0, INT_MAX);
  device.sram_capacity = record.quantity("sramCapacity", Unit::kBytes);
  device.peak_compute = record.quantity("peakCompute", Unit::kOperationsPerSecond);
  device.dram_bandwidth = record.quantity("peakDramBw", Unit::kBytesPerSecond);
  device.sram_bandwidth = record.quantity("peakSramBw", Unit::kBytesPerSecond);
  device.link_bandwidth = record.quantity("peakPCIeBw", Unit::kBytesPerSecond);
  device.allowed = record.mentions("supportedNodes");
  device.denied = record.mentions("nonSupportedNodes");
  device.options = read_options(record);
  return device;
}

/// `count` devices share out the cores, and take GPUs in turn.
void add_devices(const Field& entry, Config& config) {
  const Record record(entry, kDeviceKeys);
  const DeviceSpec all = read_device(record, entry.line());
  const int count = record.whole("count", 1, 1, kMostDevices);
  if (all.cores.size() % count != 0) {
    record.require("cores").refuse(
        fmt::format("{} cores do not divide among {} devices", all.cores.size(), count));
  }
  for (int i = 0; i < count; ++i) {
    DeviceSpec device = all;
    if (count > 1) device.name += std::to_string(i);
    if (!device.is_host()) device.index += i;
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

PartitionSpec read_partition(const Field& entry, const Config& config) {
  const Record record(entry, kPartitionKeys);
  PartitionSpec part{record.require("name").text(), entry.line(), record.mentions("nodes")};
  if (std::ranges::count(config.partitions, part.name, &PartitionSpec::name) > 0) {
    entry.refuse(fmt::format("there is already a partition named '{}'", part.name));
  }
  std::set<int> devices;
  for (const Mention& name : record.mentions("device")) devices.insert(find_device(config, name));
  part.devices.assign(devices.begin(), devices.end());
  if (const Field* backend = record.find("backendName")) part.backend = read_backend(*backend);
  std::set<int> ids;
  for (const Field& id : record.items("logicalIDs")) ids.insert(id.whole(0, kMostDevices));
  part.logical_ids.assign(ids.begin(), ids.end());
  if (!devices.empty() && (!part.backend.empty() || !ids.empty())) {
    entry.refuse("give either 'device', or 'backendName' and 'logicalIDs'");
  }
  part.replicas = record.whole("replicationCount", 1, 1, kMostCopies);
  part.options = read_options(record);
  if (const Field* field = record.find("hints")) {
    const Record hints(*field, kHintKeys);
    part.threads = hints.whole("executionUnits", 0, 0, ThreadPool::kMaxThreads);
    part.in_sram = hints.mentions("SRAMPrioritization");
  }
  return part;
}

void read_settings(const Record& record, Config& config) {
  config.contexts = record.whole("contexts", 1, 1, kMostCopies);
  config.stages = record.whole("stages", 0, 1, kMostDevices);
  if (const Field* field = record.find("saturate")) {
    const bool is_number = std::isdigit(static_cast<unsigned char>(field->text()[0])) != 0;
    config.saturate = is_number ? field->whole(2, kMostDevices) : field->truth() ? kMostDevices : 0;
  }
  for (const Field& entry : record.items("partitions", false)) {
    config.partitions.push_back(read_partition(entry, config));
  }
  if (const Field* field = record.find("flow")) {
    const auto found = std::ranges::find(kStrategies, folded(field->text()));
    if (found == kStrategies.end()) {
      field->refuse(fmt::format("unknown flow '{}'; they are {}", field->text(),
                                fmt::join(kStrategies, ", ")));
    }
    config.strategy = static_cast<Strategy>(found - kStrategies.begin());
    if (config.strategy == Strategy::kUser && config.partitions.empty()) {
      field->refuse("the user's flow needs 'partitions'");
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

YAML::Node only_document(std::string_view text, const Config& config) {
  std::vector<YAML::Node> documents;
  try {
    for (const YAML::Node& document : yaml::load_documents(std::string(text))) {
      if (!document.IsNull()) documents.push_back(document);
    }
  } catch (const YAML::Exception& error) {
    config.fail_at(std::max(error.mark.line + 1, 1), "this is not YAML: {}", error.msg);
  }
  if (documents.size() > 1) {
    config.fail_at(documents[1].Mark().line + 1, "a second YAML document begins here");
  }
  return documents.empty() ? YAML::Node() : documents[0];
}

}  // namespace

std::string Config::place(int line) const {
  return fmt::format("{}, line {}", source.empty() ? "the device file" : source, line);
}

std::string folded(std::string_view word) {
  std::string result;
  for (const char c : word) {
    if (c != '_' && c != '-' && c != ' ') result += c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  }
  return result;
}

Config parse_config(std::string_view yaml, std::string source) {
  Config config{std::move(source)};
  if (yaml.size() > kMostBytes) config.fail_at(1, "a device file may have at most 4 MiB");
  const YAML::Node document = only_document(yaml, config);
  const Field root(config, document, "", std::max(document.Mark().line + 1, 1));
  if (document.IsScalar()) root.refuse("it must be a list of devices, or a map with 'devices'");
  const std::optional<Record> record =
      root.is_map() ? std::optional(Record(root, kFileKeys)) : std::nullopt;
  for (const Field& entry : (record ? record->require("devices") : root).items()) {
    add_devices(entry, config);
  }
  if (config.devices.empty()) root.refuse("it lists no devices");
  if (record) read_settings(*record, config);
  return config;
}

}  // namespace partition

DeviceFile::DeviceFile(partition::Config config)
    : config_(std::make_shared<const partition::Config>(std::move(config))) {}

DeviceFile DeviceFile::load(const std::filesystem::path& file) {
  const auto mapped =
      with_context([&] { return file.string(); }, [&] { return MappedFile::open(file); });
  return DeviceFile(partition::parse_config(as_text(mapped->bytes()), file.string()));
}

DeviceFile DeviceFile::parse(std::string_view yaml) {
  return DeviceFile(partition::parse_config(yaml, {}));
}

}  // namespace kiln
