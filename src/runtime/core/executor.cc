#include "runtime/core/executor.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <set>
#include <utility>

#include "common/base/interrupt.h"
#include "common/package/footprint.h"

namespace kiln {
namespace {

cpu_set_t core_set(const Partition& partition) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) fail("no cores: {}", errno_text());
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (const int core : partition.placement.cores) {
    if (core < 0 || core >= CPU_SETSIZE || !CPU_ISSET(core, &allowed)) {
      fail("device '{}' is to run on core {}, which this process may not use", partition.device,
           core);
    }
    CPU_SET(core, &cores);
  }
  return cores;
}

/// Of the constants of all the partition's executables, and of the variables that the call reads.
int64_t weight_bytes(const LoadedProgram& main, const Call& call) {
  int64_t total = 0;
  for (const ExecutionPlan& plan : main.contents.plans) {
    for (const Call& each : plan.calls) {
      if (each.partition != call.partition) continue;
      total += constant_bytes(main.contents.executables[each.executable]);
    }
  }
  const RunFootprint fixed = run_footprint(main.contents.executables[call.executable],
                                           [](const std::string&) { return int64_t{0}; });
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (main.is_variable(call.arguments[i])) total += fixed.arguments[i];
  }
  return total;
}

}  // namespace

/// One request, on its caller's stack.
struct Executor::Job {
  ExecutionFrame& frame;
  const RunControl& control;
  uint64_t ticket;
  std::vector<int> awaited;
  /// Calls that are queued or running.
  int open = 0;
  std::exception_ptr error;
  int failed_call = 0;
  std::condition_variable is_over;
  InterruptRelay relay;
};

struct Executor::Task {
  Job* job;
  int call;
  PartitionReplica* replica;
};

/// A partition on one device.
struct Executor::PartitionReplica {
  CallTarget target;
  const Partition& partition;
  DeviceQueue& device;
  std::vector<ContextSlot> slots;
};

struct Executor::DeviceQueue {
  const Partition& first;
  int workers = 0;
  /// Sorted by ticket.
  std::vector<Task> tasks;
  /// The predicted nanoseconds of the calls that are queued or running.
  int64_t backlog = 0;
  /// The weights, and the peak of each context slot.
  int64_t bytes = 0;
  DeviceUsage usage;
  std::condition_variable has_work;
};

namespace {

int64_t nanoseconds(const Partition& partition) {
  const double seconds = partition.forecast.seconds;
  return 1 + (seconds > 0 && seconds < 1e3 ? static_cast<int64_t>(seconds * 1e9) : 0);
}

}  // namespace

Executor::Executor(const LoadedProgram& main, const std::vector<std::vector<CallTarget>>& targets)
    : followers_(targets.size()), replicas_(targets.size()) {
  std::vector<int> producers(main.program.inputs.size() + main.plan.reads.size(), -1);
  for (int call = 0; call < std::ssize(targets); ++call) {
    std::set<int> sources;
    for (const int value : main.plan.calls[call].arguments) sources.insert(producers[value]);
    sources.erase(-1);
    for (const int source : sources) followers_[source].push_back(call);
    awaited_.push_back(static_cast<int>(sources.size()));
    producers.insert(producers.end(), main.calls[call]->executable.routines[0].results.size(),
                     call);
    for (const CallTarget& target : targets[call]) add_replica(main, call, target);
  }
  try {
    for (const auto& device : devices_) start(*device);
  } catch (...) {
    stop();
    throw;
  }
}

Executor::~Executor() { stop(); }

void Executor::add_replica(const LoadedProgram& main, int call, const CallTarget& target) {
  const Partition& partition = main.contents.partitions[target.partition];
  auto found = std::ranges::find(devices_, partition.device,
                                 [](const auto& device) { return device->first.device; });
  if (found == devices_.end()) found = devices_.emplace(found, new DeviceQueue{partition});
  DeviceQueue& device = **found;
  const int contexts = std::max(partition.placement.contexts, 1);
  device.workers = std::max(device.workers, contexts);
  device.bytes += weight_bytes(main, main.plan.calls[call]);
  device.usage = {partition.device, static_cast<uint64_t>(device.bytes)};
  replicas_[call].emplace_back(
      new PartitionReplica{target, partition, device, std::vector<ContextSlot>(contexts)});
}

void Executor::start(DeviceQueue& device) {
  const cpu_set_t cores = core_set(device.first);
  for (int worker = 0; worker < device.workers; ++worker) {
    try {
      threads_.emplace_back([this, &device] { serve(device); });
    } catch (const std::system_error& error) {
      fail("cannot start a thread for device '{}': {}", device.first.device, error.what());
    }
    // The threads of the device's pool start from this one, and so inherit its cores.
    if (CPU_COUNT(&cores) > 0 &&
        pthread_setaffinity_np(threads_.back().native_handle(), sizeof cores, &cores) != 0) {
      fail("cannot keep device '{}' to its cores", device.first.device);
    }
  }
}

void Executor::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  for (const auto& device : devices_) device->has_work.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Executor::run(ExecutionFrame& frame, const RunControl& control) {
  std::unique_lock lock(mutex_);
  Job job{frame, control, tickets_++, awaited_};
  for (int call = 0; call < std::ssize(awaited_); ++call) {
    if (awaited_[call] == 0) enqueue(job, call);
  }
  job.relay.await(job.is_over, lock, [&] { return job.open == 0; });
  if (job.error) std::rethrow_exception(job.error);
}

void Executor::enqueue(Job& job, int call) try {
  const auto finish_time = [](const std::unique_ptr<PartitionReplica>& replica) {
    return replica->device.backlog / replica->device.workers + nanoseconds(replica->partition);
  };
  PartitionReplica& replica = **std::ranges::min_element(replicas_[call], {}, finish_time);
  std::vector<Task>& tasks = replica.device.tasks;
  const auto ticket = [](const Task& task) { return task.job->ticket; };
  tasks.insert(std::ranges::upper_bound(tasks, job.ticket, {}, ticket), {&job, call, &replica});
  ++job.open;
  replica.device.backlog += nanoseconds(replica.partition);
  replica.device.has_work.notify_one();
} catch (const std::bad_alloc&) {
  job.error = std::current_exception();
}

void Executor::serve(DeviceQueue& device) {
  const auto free_slot = [](const Task& task) {
    const auto slot = std::ranges::find(task.replica->slots, false, &ContextSlot::is_taken);
    return slot == task.replica->slots.end() ? nullptr : &*slot;
  };
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    const auto next = std::ranges::find_if(device.tasks, free_slot);
    if (next == device.tasks.end()) {
      device.has_work.wait(lock);
      continue;
    }
    const Task task = *next;
    device.tasks.erase(next);
    if (!device.tasks.empty()) device.has_work.notify_one();
    if (!task.job->error) perform(task, *free_slot(task), lock);
    retire(task);
  }
}

void Executor::perform(const Task& task, ContextSlot& slot, std::unique_lock<std::mutex>& lock) {
  Job& job = *task.job;
  const auto& [target, partition, device, slots] = *task.replica;
  slot.is_taken = true;
  lock.unlock();
  try {
    const InterruptScope listening = job.relay.listen();
    if (!slot.context) {
      const int units = partition.placement.execution_units;
      if (units > 0) slot.threads = std::make_unique<ThreadPool>(units);
      slot.context = std::make_unique<Context>(*target.loaded, slot.threads.get());
    }
    const int64_t held = job.frame.run_at(task.call, target, *slot.context, job.control);
    lock.lock();
    device.bytes += std::max<int64_t>(held - slot.peak, 0);
    slot.peak = std::max(slot.peak, held);
    device.usage.peak_bytes = std::max<uint64_t>(device.usage.peak_bytes, device.bytes);
    ++device.usage.runs;
    const uint64_t limit = partition.placement.memory_limit;
    if (const uint64_t needed = device.bytes; limit > 0 && needed > limit) {
      device.bytes -= std::exchange(slot.peak, 0);
      slot.context.reset();
      fail(
          "partition '{}' took device '{}' to {} bytes, beyond its {}; a size that the run found "
          "was larger than planned, so bound it with --max-dim NODE=N",
          partition.name, partition.device, needed, limit);
    }
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    if (!job.error || task.call < job.failed_call) {
      job.error = std::current_exception();
      job.failed_call = task.call;
    }
  }
  slot.is_taken = false;
}

void Executor::retire(const Task& task) {
  Job& job = *task.job;
  task.replica->device.backlog -= nanoseconds(task.replica->partition);
  if (!job.error) {
    job.frame.release_arguments(task.call);
    for (const int follower : followers_[task.call]) {
      if (--job.awaited[follower] == 0) enqueue(job, follower);
    }
  }
  if (--job.open == 0) job.is_over.notify_one();
}

std::vector<DeviceUsage> Executor::usage() const {
  const std::scoped_lock lock(mutex_);
  std::vector<DeviceUsage> all;
  for (const auto& device : devices_) all.push_back(device->usage);
  return all;
}

}  // namespace kiln
