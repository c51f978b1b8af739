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
  for (const Flow& flow : main.contents.flows) {
    for (const Call& each : flow.calls) {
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
  Request& request;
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
  Copy* copy;
};

/// A partition on one device.
struct Executor::Copy {
  Site site;
  const Partition& partition;
  Station& station;
  std::vector<Seat> seats;
};

struct Executor::Station {
  const Partition& first;
  int lanes = 0;
  /// Sorted by ticket.
  std::vector<Task> queue;
  /// The predicted nanoseconds of the calls that are queued or running.
  int64_t backlog = 0;
  /// The weights, and the peak of each seat.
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

Executor::Executor(const LoadedProgram& main, const std::vector<std::vector<Site>>& sites)
    : followers_(sites.size()), copies_(sites.size()) {
  std::vector<int> producers(main.program.inputs.size() + main.flow.reads.size(), -1);
  for (int call = 0; call < std::ssize(sites); ++call) {
    std::set<int> sources;
    for (const int value : main.flow.calls[call].arguments) sources.insert(producers[value]);
    sources.erase(-1);
    for (const int source : sources) followers_[source].push_back(call);
    awaited_.push_back(static_cast<int>(sources.size()));
    producers.insert(producers.end(), main.calls[call]->executable.routines[0].results.size(),
                     call);
    for (const Site& site : sites[call]) add_copy(main, call, site);
  }
  try {
    for (const auto& station : stations_) start(*station);
  } catch (...) {
    stop();
    throw;
  }
}

Executor::~Executor() { stop(); }

void Executor::add_copy(const LoadedProgram& main, int call, const Site& site) {
  const Partition& partition = main.contents.partitions[site.partition];
  auto found = std::ranges::find(stations_, partition.device,
                                 [](const auto& station) { return station->first.device; });
  if (found == stations_.end()) found = stations_.emplace(found, new Station{partition});
  Station& station = **found;
  const int contexts = std::max(partition.placement.contexts, 1);
  station.lanes = std::max(station.lanes, contexts);
  station.bytes += weight_bytes(main, main.flow.calls[call]);
  station.usage = {partition.device, static_cast<uint64_t>(station.bytes)};
  copies_[call].emplace_back(new Copy{site, partition, station, std::vector<Seat>(contexts)});
}

void Executor::start(Station& station) {
  const cpu_set_t cores = core_set(station.first);
  for (int lane = 0; lane < station.lanes; ++lane) {
    try {
      threads_.emplace_back([this, &station] { serve(station); });
    } catch (const std::system_error& error) {
      fail("cannot start a thread for device '{}': {}", station.first.device, error.what());
    }
    // The threads of the device's pool start from this one, and so inherit its cores.
    if (CPU_COUNT(&cores) > 0 &&
        pthread_setaffinity_np(threads_.back().native_handle(), sizeof cores, &cores) != 0) {
      fail("cannot keep device '{}' to its cores", station.first.device);
    }
  }
}

void Executor::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  for (const auto& station : stations_) station->has_work.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Executor::run(Request& request, const RunControl& control) {
  std::unique_lock lock(mutex_);
  Job job{request, control, tickets_++, awaited_};
  for (int call = 0; call < std::ssize(awaited_); ++call) {
    if (awaited_[call] == 0) enqueue(job, call);
  }
  job.relay.await(job.is_over, lock, [&] { return job.open == 0; });
  if (job.error) std::rethrow_exception(job.error);
}

void Executor::enqueue(Job& job, int call) try {
  const auto finish_time = [](const std::unique_ptr<Copy>& copy) {
    return copy->station.backlog / copy->station.lanes + nanoseconds(copy->partition);
  };
  Copy& copy = **std::ranges::min_element(copies_[call], {}, finish_time);
  std::vector<Task>& queue = copy.station.queue;
  const auto ticket = [](const Task& task) { return task.job->ticket; };
  queue.insert(std::ranges::upper_bound(queue, job.ticket, {}, ticket), {&job, call, &copy});
  ++job.open;
  copy.station.backlog += nanoseconds(copy.partition);
  copy.station.has_work.notify_one();
} catch (const std::bad_alloc&) {
  job.error = std::current_exception();
}

void Executor::serve(Station& station) {
  const auto free_seat = [](const Task& task) {
    const auto seat = std::ranges::find(task.copy->seats, false, &Seat::is_taken);
    return seat == task.copy->seats.end() ? nullptr : &*seat;
  };
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    const auto next = std::ranges::find_if(station.queue, free_seat);
    if (next == station.queue.end()) {
      station.has_work.wait(lock);
      continue;
    }
    const Task task = *next;
    station.queue.erase(next);
    if (!station.queue.empty()) station.has_work.notify_one();
    if (!task.job->error) perform(task, *free_seat(task), lock);
    retire(task);
  }
}

void Executor::perform(const Task& task, Seat& seat, std::unique_lock<std::mutex>& lock) {
  Job& job = *task.job;
  const auto& [site, partition, station, seats] = *task.copy;
  seat.is_taken = true;
  lock.unlock();
  try {
    const InterruptScope listening = job.relay.listen();
    if (!seat.context) {
      const int units = partition.placement.execution_units;
      if (units > 0) seat.threads = std::make_unique<ThreadPool>(units);
      seat.context = std::make_unique<Context>(*site.loaded, seat.threads.get());
    }
    const int64_t held = job.request.run_at(task.call, site, *seat.context, job.control);
    lock.lock();
    station.bytes += std::max<int64_t>(held - seat.peak, 0);
    seat.peak = std::max(seat.peak, held);
    station.usage.peak_bytes = std::max<uint64_t>(station.usage.peak_bytes, station.bytes);
    ++station.usage.runs;
    const uint64_t limit = partition.placement.memory_limit;
    if (const uint64_t needed = station.bytes; limit > 0 && needed > limit) {
      station.bytes -= std::exchange(seat.peak, 0);
      seat.context.reset();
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
  seat.is_taken = false;
}

void Executor::retire(const Task& task) {
  Job& job = *task.job;
  task.copy->station.backlog -= nanoseconds(task.copy->partition);
  if (!job.error) {
    job.request.release_arguments(task.call);
    for (const int follower : followers_[task.call]) {
      if (--job.awaited[follower] == 0) enqueue(job, follower);
    }
  }
  if (--job.open == 0) job.is_over.notify_one();
}

std::vector<DeviceUsage> Executor::usage() const {
  const std::scoped_lock lock(mutex_);
  std::vector<DeviceUsage> all;
  for (const auto& station : stations_) all.push_back(station->usage);
  return all;
}

}  // namespace kiln
