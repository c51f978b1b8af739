#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/serving/engine.h"
#include "runtime/serving/request_queue.h"

namespace kiln::serving {

/// The queue and the threads that serve it. Workers start as they are needed, and a timekeeper with
/// the first deadline. All sleep while there is nothing to do.
///
/// A request ends when it is neither queued nor running, and whoever makes that so calls its
/// completion, outside the lock. Each thread keeps the scheduler alive, so a completion may drop
/// the runner; they end with `close`.
class Scheduler : public std::enable_shared_from_this<Scheduler> {
 public:
  explicit Scheduler(std::shared_ptr<Engine> engine);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  /// Either throws, or sees to it that the request ends. One that has an error already ends at
  /// once.
  void submit(const std::shared_ptr<Request>& request);

  void close(Runner::Pending pending);

  size_t waiting() const;

  /// Whether the caller is one of this scheduler's threads, which must not wait for the others.
  bool is_own_thread() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Requests = std::vector<std::shared_ptr<Request>>;

  void admit(const std::shared_ptr<Request>& request);
  void start_thread(void (Scheduler::*body)(Lock&));
  void wake_worker();
  void work(Lock& lock);
  void run(Job job, Lock& lock);
  void keep_time(Lock& lock);
  void cancel(const Request& request);
  /// Gives an error to requests that were taken off the queue, and ends those that are not running.
  void abandon(Requests requests, Lock& lock);
  void join_threads();

  const std::shared_ptr<Engine> engine_;
  mutable std::mutex mutex_;
  std::condition_variable work_changed_;
  std::condition_variable deadline_changed_;
  std::condition_variable thread_ended_;
  RequestQueue queue_;
  std::vector<std::thread> threads_;
  int live_threads_ = 0;
  int workers_ = 0;
  int busy_workers_ = 0;
  bool has_timekeeper_ = false;
  /// No queued request has an earlier one.
  TimePoint next_deadline_ = TimePoint::max();
  bool is_closed_ = false;
};

}  // namespace kiln::serving
