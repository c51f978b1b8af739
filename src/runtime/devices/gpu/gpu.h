#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "common/base/device_memory.h"
#include "runtime/devices/gpu/driver.h"
#include "runtime/devices/gpu/kernel_cache.h"

namespace kiln::gpu {

/// An open GPU, with its kernels, its spare memory and its idle queues. All packages in a process
/// share it. In a forked child, whatever would call the driver throws.
class Gpu final : public DeviceMemory {
 public:
  Gpu(std::string name, std::unique_ptr<Driver> driver);

  /// Opens the device on first use, and never closes it: drivers do not survive being shut down
  /// while the process exits.
  static Gpu& shared(const Api& api, int index);

  const std::string& name() const override { return name_; }
  /// Throws if there is no room.
  std::shared_ptr<std::byte> allocate(size_t bytes) override;
  std::shared_ptr<std::byte> borrow(DeviceHandle handle, size_t bytes) override;
  DeviceHandle lend(const void* address, bool is_own) override;
  /// It is a `GpuQueue`.
  std::unique_ptr<DeviceQueue> open_queue() override;

  Driver& driver() const;
  const SizedKernel& kernel(const Source& source);

  /// Kiln puts no work of its own here: see `import_queue`.
  CommandQueue& imports() const;

  /// A queue is given back with no work in it.
  std::unique_ptr<CommandQueue> take_queue();
  void give_back(std::unique_ptr<CommandQueue> queue);

 private:
  struct Block {
    void* address;
    size_t size;
  };

  void* take(size_t size);
  void give_back(Block block);
  void release_spares(size_t keep_bytes, size_t keep_count);

  std::string name_;
  std::unique_ptr<Driver> driver_;
  KernelCache kernels_;
  std::unique_ptr<CommandQueue> imports_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<CommandQueue>> idle_queues_;
  /// Freed blocks, oldest first. Each request takes some for its inputs and results, and asking the
  /// driver instead may wait for every queue.
  std::list<Block> spares_;
  size_t spare_bytes_ = 0;
  size_t used_bytes_ = 0;
  /// The blocks in use that another library has the handle of.
  std::set<const void*> lent_;
};

}  // namespace kiln::gpu
