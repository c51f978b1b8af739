#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kiln/runner.h"
#include "runtime/core/execution_frame.h"

namespace kiln {

/// Runs the main program of a package that was compiled for a device file. Each device has threads
/// of its own, which take its calls as they become ready, the oldest request's first. So
/// independent partitions run at once, and successive requests follow each other through the
/// devices.
///
/// Contexts belong to partitions and not to requests, and values wait in host memory, so a device's
/// memory does not grow with the number of requests.
class Executor {
 public:
  /// `targets` has, for each call, every place where it can run.
  Executor(const LoadedProgram& main, const std::vector<std::vector<CallTarget>>& targets);
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// Runs all the request's calls. If any fail, it throws the earliest's error once none is
  /// running.
  void run(ExecutionFrame& frame, const RunControl& control);

  std::vector<DeviceUsage> usage() const;

 private:
  struct Job;
  struct Task;
  struct PartitionReplica;
  struct DeviceQueue;

  struct ContextSlot {
    std::unique_ptr<ThreadPool> threads;
    std::unique_ptr<Context> context;
    /// The most that one of its runs has held.
    int64_t peak = 0;
    bool is_taken = false;
  };

  void add_replica(const LoadedProgram& main, int call, const CallTarget& target);
  void start(DeviceQueue& device);
  void stop();
  void serve(DeviceQueue& device);
  /// These two are called with the lock held.
  void enqueue(Job& job, int call);
  void retire(const Task& task);
  void perform(const Task& task, ContextSlot& slot, std::unique_lock<std::mutex>& lock);

  /// By call: how many others it waits for, and which wait for it.
  std::vector<int> awaited_;
  std::vector<std::vector<int>> followers_;
  std::vector<std::vector<std::unique_ptr<PartitionReplica>>> replicas_;
  /// One for each device.
  std::vector<std::unique_ptr<DeviceQueue>> devices_;
  mutable std::mutex mutex_;
  uint64_t tickets_ = 0;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace kiln
