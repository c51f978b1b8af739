#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "runtime/core/execution_frame.h"

namespace kiln {

/// The idle frames of one program. It frees those that a burst of requests left behind.
class FramePool {
 public:
  std::unique_ptr<ExecutionFrame> acquire(const LoadedProgram& program);
  void release(std::unique_ptr<ExecutionFrame> frame) noexcept;

  /// Frees the idle frames, and from now on each that is released.
  void close();

 private:
  /// Frames that stay idle for so many runs go.
  static constexpr int kRunsPerTrim = 1000;

  std::mutex mutex_;
  /// The most recently used last. It has room for those that are out, too.
  std::vector<std::unique_ptr<ExecutionFrame>> idle_;
  size_t acquired_ = 0;
  /// The fewest that have been idle since the last trim.
  size_t least_idle_ = 0;
  int runs_since_trim_ = 0;
  bool is_closed_ = false;
};

}  // namespace kiln
