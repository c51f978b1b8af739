#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "common/registry/registry.h"
#include "runtime/core/execution_frame.h"
#include "runtime/core/executor.h"
#include "runtime/core/frame_pool.h"
#include "runtime/core/per_process.h"

namespace kiln {

/// A partition's device, with its share of the `threads` that the package's host devices have among
/// them. With 0, they have every core that the process may use.
std::shared_ptr<Device> open_device_for(const Package& package, const Registry& registry,
                                        const Partition& partition, int threads);

/// A package on its devices, with the variables that its programs share. Any thread may call it.
class LoadedPackage {
 public:
  /// Gives the device that a partition runs on. Partitions that name one device share it.
  using OpenDevice = std::function<std::shared_ptr<Device>(const Partition&)>;

  /// Runs no program. `threads` is as for `open_device_for`.
  LoadedPackage(const Package& package, const Registry& registry, int threads,
                Plugins plugins = {});
  LoadedPackage(Package package, const OpenDevice& open, Plugins plugins = {});
  ~LoadedPackage();
  LoadedPackage(const LoadedPackage&) = delete;
  LoadedPackage& operator=(const LoadedPackage&) = delete;

  /// One that has host threads of its own, and shares the weights, the state and other devices.
  std::unique_ptr<LoadedPackage> replica(const Registry& registry) const;

  /// Another package, which shares this one's plugins and those of its devices that it names. Its
  /// weights are loaded.
  std::unique_ptr<LoadedPackage> beside(const Package& package, const Registry& registry,
                                        int threads) const;

  /// Runs the load program, if there is one, on the package's weights or copies of `overrides`.
  void load_weights(const std::map<std::string, Tensor>& overrides = {}) const;

  /// Runs the save program, and gives its outputs as tensor blobs. Throws if there is none.
  std::vector<Blob> checkpoint() const;

  /// Inputs and outputs are in the program's order. The outputs belong to the caller.
  /// A load program may keep its inputs, which must then never change.
  std::vector<Datum> run(int program, std::span<const Datum> inputs,
                         const RunControl& control = {}) const;

  const Package& package() const { return package_; }
  /// That of its first partition. Null for the host's.
  DeviceMemory* memory() const { return devices_.at(0)->memory(); }
  /// Of the host's devices together.
  int threads() const;
  /// How many requests it takes to keep all its devices busy, or 0 if it has no device file.
  int capacity() const;
  /// Empty if it has no device file.
  std::vector<DeviceUsage> device_usage() const;

  /// Frees the memory that runs keep for the next. From now on, each run frees its own.
  void release_memory() const { pool_.get().close(); }

 private:
  struct Variables;

  LoadedPackage(Package package, const OpenDevice& open, Plugins plugins,
                const LoadedPackage* original);
  void load_copies(const LoadedPackage* original);
  /// As `run`, where the memory of some outputs is an input's. It is written last, if all is well.
  std::vector<Datum> run_over_inputs(int program, std::span<const Datum> inputs,
                                     RunControl control) const;
  /// Null if it has no device file.
  Executor* executor() const;

  Package package_;
  const PackageContents& contents_;
  Plugins plugins_;
  /// By partition.
  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<LoadedProgram> programs_;
  std::shared_ptr<Variables> variables_;
  /// By partition, for those that are copies.
  std::vector<std::shared_ptr<const LoadedExecutable>> copies_;
  /// By call of the main program. Empty if it has no device file.
  std::vector<std::vector<CallTarget>> targets_;
  mutable PerProcess<FramePool> pool_;
  mutable PerProcess<Executor> executor_;
};

}  // namespace kiln
