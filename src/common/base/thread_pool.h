#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "common/base/function_ref.h"

namespace kiln {

/// The cores that this process may use, given its affinity mask and its container's CPU quota.
int available_cores();

/// Threads that share the tasks of one job at a time. They start with the first job, spin briefly
/// between jobs and then sleep. A forked child starts its own.
class ThreadPool {
 public:
  using Task = FunctionRef<void(int64_t task, int worker)>;
  static constexpr int kMaxThreads = 1024;

  /// `threads` counts the caller of `run`.
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }

  /// Calls `task` for each index below `count`, and rethrows the first exception. `worker` is
  /// below `size()`, and no two calls of one job use it at once. Each worker begins on its own
  /// contiguous share and then helps the others, so like jobs in a row find their data in the same
  /// cache. If the pool is busy, the caller does the whole job alone, as worker 0.
  void run(int64_t count, Task task);

 private:
  class Crew;

  int size_;
  std::atomic<bool> busy_ = false;
  std::unique_ptr<Crew> crew_;
};

}  // namespace kiln
