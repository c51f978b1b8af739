#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/devices/gpu/driver.h"
#include "runtime/devices/gpu/kernel_cache.h"

namespace kiln::gpu {

/// An open GPU, with its kernels and its spare memory. All packages in a process share it.
class Gpu {
 public:
  /// `label` is for messages, such as "opencl:0".
  Gpu(std::string label, std::unique_ptr<Driver> driver);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  /// Opens the device on first use, and never closes it: drivers do not survive being shut down
  /// while the process exits.
  static Gpu& shared(const Api& api, int index);

  /// This and all that follows throw in a forked child.
  Driver& driver() const;

  BuiltKernel& kernel(const Source& source);

  /// Throws if there is no room. The memory must be freed before the `Gpu`.
  std::shared_ptr<std::byte> allocate(size_t bytes);

 private:
  struct Block {
    void* address;
    size_t size;
  };

  void* take(size_t size);
  void give_back(Block block);
  void release_spares(size_t propagate_quantization, size_t keep_count);

  std::string label_;
  std::unique_ptr<Driver> driver_;
  KernelCache kernels_;

  std::mutex mutex_;
  /// Freed blocks, oldest first. Each request takes some for its inputs and results, and asking the
  /// driver instead would wait for the queue.
  std::list<Block> spares_;
  size_t spare_bytes_ = 0;
  size_t used_bytes_ = 0;
};

}  // namespace kiln::gpu
