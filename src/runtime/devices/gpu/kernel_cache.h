#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "runtime/devices/gpu/driver.h"

namespace kiln::gpu {

/// The folder that the environment names for built kernels, or else an empty path.
std::filesystem::path kernel_folder();

/// A kernel, and the size of the work-groups that it was built for.
struct SizedKernel {
  std::unique_ptr<BuiltKernel> built;
  int threads = 0;
};

/// One driver's kernels, each built once and then kept, in memory and on disk. The disk only saves
/// time: a file that is damaged or cannot be written costs a build, and is never an error.
class KernelCache {
 public:
  /// With an empty `folder`, nothing is kept on disk.
  KernelCache(Driver& driver, std::filesystem::path folder)
      : driver_(driver), folder_(std::move(folder)) {}

  /// With the threads that the source asks for, or fewer if the device cannot run so many. It lasts
  /// as long as the cache. Any thread may call this.
  const SizedKernel& get(const Source& source);

 private:
  std::unique_ptr<BuiltKernel> load_or_build(const Source& source, int threads);

  Driver& driver_;
  std::filesystem::path folder_;
  std::mutex mutex_;
  std::unordered_map<std::string, SizedKernel> kernels_;
};

}  // namespace kiln::gpu
