#include "runtime/core/loaded_package.h"

#include <algorithm>
#include <set>
#include <shared_mutex>
#include <utility>

#include "runtime/core/inputs.h"

namespace kiln {
namespace {

using Role = Program::Role;

bool is_among(const Datum& memory, std::span<const Datum> inputs) {
  return std::ranges::any_of(inputs,
                             [&](const Datum& input) { return is_same_memory(input, memory); });
}

const BackendEntry& backend_of(const Partition& partition, const Registry& registry) {
  const BackendEntry* entry = registry.find(partition.backend);
  if (!entry) fail("the package needs the backend '{}', which this Kiln lacks", partition.backend);
  return *entry;
}

/// The size of a device's pool, given that the host's devices are to have `total` among them.
int threads_of(const PackageContents& contents, const Registry& registry,
               const Partition& partition, int total) {
  const Placement& placement = partition.placement;
  if (placement.threads > 0) return placement.threads;
  if (!placement.cores.empty()) return static_cast<int>(placement.cores.size());
  std::set<std::string> hosts;
  for (const Partition& each : contents.partitions) {
    if (backend_of(each, registry).is_host()) hosts.insert(each.device);
  }
  return hosts.size() > 1 && total > 0 ? std::max<int>(total / hosts.size(), 1) : total;
}

LoadedPackage::OpenDevice with_threads(const Package& package, const Registry& registry,
                                       int threads) {
  return [package, &registry, threads](const Partition& partition) {
    return open_device_for(package, registry, partition, threads);
  };
}

bool has_device_file(const PackageContents& contents) {
  return std::ranges::any_of(contents.partitions,
                             [](const Partition& each) { return each.placement.contexts > 0; });
}

}  // namespace

std::shared_ptr<Device> open_device_for(const Package& package, const Registry& registry,
                                        const Partition& partition, int threads) {
  const int total = threads == 0 ? available_cores() : threads;
  const int share = threads_of(contents_of(package), registry, partition, total);
  return backend_of(partition, registry).open_device(partition.placement, share);
}

struct LoadedPackage::Variables {
  std::vector<Datum> values;
  bool are_loaded = false;
  PerProcess<std::shared_mutex> mutex;
};

LoadedPackage::LoadedPackage(const Package& package, const Registry& registry, int threads,
                             Plugins plugins)
    : LoadedPackage(package, with_threads(package, registry, threads), std::move(plugins),
                    nullptr) {}

LoadedPackage::LoadedPackage(Package package, const OpenDevice& open, Plugins plugins)
    : LoadedPackage(std::move(package), open, std::move(plugins), nullptr) {}

LoadedPackage::LoadedPackage(Package package, const OpenDevice& open, Plugins plugins,
                             const LoadedPackage* original)
    : package_(std::move(package)), contents_(contents_of(package_)), plugins_(std::move(plugins)) {
  const auto is_shared = [&](size_t partition) {
    return original && !original->devices_[partition]->shares_host_memory();
  };
  std::map<std::string, std::shared_ptr<Device>> by_name;
  for (const Partition& partition : contents_.partitions) {
    std::shared_ptr<Device>& device = by_name[partition.device];
    if (is_shared(devices_.size())) device = original->devices_[devices_.size()];
    if (!device) device = open(partition);
    devices_.push_back(device);
  }

  for (size_t i = 0; i < contents_.programs.size(); ++i) {
    LoadedProgram loaded{contents_, contents_.programs[i], contents_.plans[i]};
    for (const Call& call : loaded.plan.calls) {
      loaded.calls.push_back(
          is_shared(call.partition)
              ? original->programs_[i].calls[loaded.calls.size()]
              : std::make_shared<LoadedExecutable>(contents_.executables[call.executable],
                                                   devices_[call.partition], plugins_));
    }
    programs_.push_back(std::move(loaded));
  }
  if (has_device_file(contents_)) load_copies(original);

  variables_ = original ? original->variables_ : std::make_shared<Variables>();
  if (!original) variables_->values.resize(contents_.variable_count);
}

LoadedPackage::~LoadedPackage() = default;

std::unique_ptr<LoadedPackage> LoadedPackage::beside(const Package& package,
                                                     const Registry& registry, int threads) const {
  const auto open = [&](const Partition& partition) {
    const auto own = std::ranges::find(contents_.partitions, partition.device, &Partition::device);
    return own == contents_.partitions.end()
               ? open_device_for(package, registry, partition, threads)
               : devices_[own - contents_.partitions.begin()];
  };
  auto loaded = std::make_unique<LoadedPackage>(package, open, plugins_);
  loaded->load_weights();
  return loaded;
}

void LoadedPackage::load_copies(const LoadedPackage* original) {
  const LoadedProgram& main = programs_[contents_.main_program()];
  copies_.resize(devices_.size());
  for (const Call& call : main.plan.calls) {
    const LoadedExecutable* first = main.calls[targets_.size()].get();
    std::vector<CallTarget>& targets = targets_.emplace_back(1, CallTarget{call.partition, first});
    for (int copy = 0; copy < std::ssize(devices_); ++copy) {
      if (contents_.partitions[copy].copy_of != call.partition || copies_[copy]) continue;
      copies_[copy] =
          original && original->devices_[copy] == devices_[copy]
              ? original->copies_[copy]
              : std::make_shared<LoadedExecutable>(first->executable, devices_[copy], plugins_);
      targets.push_back({copy, copies_[copy].get()});
    }
  }
  // A core that is out of reach should be an error now, and not on the first run.
  executor();
}

Executor* LoadedPackage::executor() const {
  if (targets_.empty()) return nullptr;
  return &executor_.get([&] { return Executor(programs_[contents_.main_program()], targets_); });
}

int LoadedPackage::capacity() const {
  std::map<std::string, int> contexts;
  for (const Partition& each : contents_.partitions) {
    contexts[each.device] = std::max(contexts[each.device], each.placement.contexts);
  }
  int total = 0;
  for (const auto& [device, count] : contexts) total += count;
  return total;
}

std::vector<DeviceUsage> LoadedPackage::device_usage() const {
  return executor() ? executor()->usage() : std::vector<DeviceUsage>();
}

std::unique_ptr<LoadedPackage> LoadedPackage::replica(const Registry& registry) const {
  return std::unique_ptr<LoadedPackage>(
      new LoadedPackage(package_, with_threads(package_, registry, threads()), plugins_, this));
}

int LoadedPackage::threads() const {
  int total = 0;
  for (const auto& device : std::set(devices_.begin(), devices_.end())) {
    if (device->shares_host_memory()) total += device->threads().size();
  }
  return std::clamp(total, 1, ThreadPool::kMaxThreads);
}

void LoadedPackage::load_weights(const std::map<std::string, Tensor>& overrides) const {
  std::map<std::string, Tensor> weights = contents_.weights;
  for (const auto& [name, value] : overrides) {
    if (contents_.is_replaced_by(name, value)) weights[name] = value.clone();
  }
  const std::optional<int> load = contents_.find_program(Role::kLoad);
  if (!load) return;
  std::vector<Datum> inputs;
  for (const int anchor : contents_.programs[*load].inputs) {
    inputs.emplace_back(weights.at(contents_.anchors[anchor].name));
  }
  run(*load, inputs);
}

std::vector<Blob> LoadedPackage::checkpoint() const {
  const std::optional<int> save = contents_.find_program(Role::kSave);
  if (!save) fail("the package has no state to save; it was not compiled for training");
  std::vector<Blob> blobs;
  for (const Datum& output : run(*save, {})) {
    const Anchor& anchor = contents_.anchors[contents_.programs[*save].outputs[blobs.size()]];
    blobs.push_back(Blob::of_tensor(anchor.name, output.tensor()));
  }
  return blobs;
}

std::vector<Datum> LoadedPackage::run_over_inputs(int program, std::span<const Datum> inputs,
                                                  RunControl control) const {
  const std::span given = control.outputs;
  std::vector<Datum> apart(given.begin(), given.end());
  std::vector<bool> stays = control.stays ? *control.stays : std::vector<bool>(given.size());
  std::vector<size_t> late;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!is_among(given[i], inputs)) continue;
    apart[i] = {};
    stays[i] = true;
    late.push_back(i);
  }
  control.outputs = apart;
  control.stays = &stays;
  std::vector<Datum> outputs = run(program, inputs, control);
  for (const size_t i : late)
    check_output_shape(contents_.anchors[programs_[program].program.outputs[i]].name, given[i],
                       outputs[i]);
  for (const size_t i : late) copy_elements(std::exchange(outputs[i], given[i]), given[i]);
  return outputs;
}

std::vector<Datum> LoadedPackage::run(int program, std::span<const Datum> inputs,
                                      const RunControl& control) const {
  const LoadedProgram& loaded = programs_.at(program);
  check_inputs(contents_, loaded.program, inputs);
  if (!control.outputs.empty()) {
    check_output_memory(contents_, loaded.program, inputs, control.outputs);
    const auto is_input = [&](const Datum& memory) { return is_among(memory, inputs); };
    if (std::ranges::any_of(control.outputs, is_input))
      return run_over_inputs(program, inputs, control);
  }

  std::shared_lock<std::shared_mutex> reading;
  std::unique_lock<std::shared_mutex> writing;
  const bool is_load = loaded.program.role == Role::kLoad;
  if (!variables_->values.empty()) {
    std::shared_mutex& mutex = variables_->mutex.get();
    if (loaded.plan.mutates || !loaded.plan.writes.empty()) {
      writing = std::unique_lock(mutex);
    } else {
      reading = std::shared_lock(mutex);
    }
    if (!is_load && !variables_->are_loaded) {
      fail("program '{}' needs the weights, so run the load program first", loaded.program.name);
    }
  }
  if (loaded.program.role != Role::kMain) {
    std::vector<Datum> outputs = ExecutionFrame(loaded).run(inputs, variables_->values, control);
    if (is_load && writing.owns_lock()) variables_->are_loaded = true;
    return outputs;
  }
  FramePool& pool = pool_.get();
  const auto give_back = [&](ExecutionFrame* used) {
    pool.release(std::unique_ptr<ExecutionFrame>(used));
  };
  const std::unique_ptr<ExecutionFrame, decltype(give_back)> frame(pool.acquire(loaded).release(),
                                                                   give_back);
  return frame->run(inputs, variables_->values, control, executor());
}

}  // namespace kiln
