#include "runtime/serving/scheduler.h"

#include <system_error>
#include <utility>

namespace kiln::serving {
namespace {

using Clock = std::chrono::steady_clock;

thread_local const Scheduler* current_scheduler = nullptr;

void wait_until(std::condition_variable& condition, std::unique_lock<std::mutex>& lock,
                TimePoint time) {
  if (time == TimePoint::max()) {
    condition.wait(lock);
  } else {
    condition.wait_until(lock, time);
  }
}

}  // namespace

Scheduler::Scheduler(std::shared_ptr<Engine> engine)
    : engine_(std::move(engine)),
      queue_(engine_->max_rows(), engine_->batch_timeout(), engine_->max_tokens()) {}

Scheduler::~Scheduler() { join_threads(); }

bool Scheduler::is_own_thread() const { return current_scheduler == this; }

size_t Scheduler::waiting() const {
  const Lock lock(mutex_);
  return queue_.size();
}

void Scheduler::submit(const std::shared_ptr<Request>& request) {
  if (request->options.stop.stop_possible()) {
    // Cancelling may destroy this very function, so it keeps the scheduler in a local.
    request->on_stop.emplace(request->options.stop, [weak = weak_from_this(), &target = *request] {
      if (const std::shared_ptr<Scheduler> self = weak.lock()) self->cancel(target);
    });
  }
  {
    const Lock lock(mutex_);
    if (is_closed_) std::rethrow_exception(closed_error());
    if (!request->error) request->error = reason_to_stop(request->options);
    if (!request->error) return admit(request);
  }
  engine_->finish(*request);
}

void Scheduler::admit(const std::shared_ptr<Request>& request) {
  if (std::cmp_greater_equal(queue_.size(), engine_->queue_size())) {
    throw QueueFull(fmt::format("the queue is full: {} requests are waiting", queue_.size()));
  }
  const std::optional<TimePoint>& deadline = request->options.deadline;
  if (deadline && !has_timekeeper_) {
    start_thread(&Scheduler::keep_time);
    has_timekeeper_ = true;
  }
  wake_worker();
  queue_.push(request);
  if (deadline && *deadline < next_deadline_) {
    next_deadline_ = *deadline;
    deadline_changed_.notify_one();
  }
}

void Scheduler::start_thread(void (Scheduler::*body)(Lock&)) {
  try {
    threads_.emplace_back([self = shared_from_this(), body] {
      current_scheduler = self.get();
      Lock lock(self->mutex_);
      (self.get()->*body)(lock);
      --self->live_threads_;
      self->thread_ended_.notify_all();
    });
  } catch (const std::system_error& error) {
    fail("cannot start a thread: {}", error.what());
  }
  ++live_threads_;
}

void Scheduler::wake_worker() {
  if (busy_workers_ < workers_) return work_changed_.notify_one();
  if (workers_ == engine_->max_in_flight()) return;
  try {
    start_thread(&Scheduler::work);
    ++workers_;
  } catch (const Error&) {
    // Any one worker will get to the request in the end.
    if (workers_ == 0) throw;
  }
}

void Scheduler::work(Lock& lock) {
  while (!is_closed_ || queue_.size() > 0) {
    // Once closed, no batch will get any fuller.
    RequestQueue::Next next = queue_.take(is_closed_ ? TimePoint::max() : Clock::now());
    if (next.job.empty()) {
      wait_until(work_changed_, lock, next.ready_at);
      continue;
    }
    ++busy_workers_;
    if (queue_.size() > 0) wake_worker();
    run(std::move(next.job), lock);
    --busy_workers_;
  }
  work_changed_.notify_all();
  deadline_changed_.notify_one();
}

void Scheduler::run(Job job, Lock& lock) {
  const TimePoint start = Clock::now();
  for (const RequestPart& part : job) {
    ++part.request->parts_running;
    if (std::exchange(part.request->has_started, true)) continue;
    engine_->counters().queue_time.add(start - part.request->arrival);
  }
  lock.unlock();
  engine_->run(job);
  const auto time = Clock::now() - start;
  lock.lock();
  queue_.record(job, time);

  Requests ended;
  for (RequestPart& part : job) {
    Request& request = *part.request;
    request.results[part.begin] = std::move(part.outputs);
    if (part.error && !request.error) request.error = std::move(part.error);
    if (request.error) queue_.remove(request);
    if (--request.parts_running == 0 && !request.is_queued) ended.push_back(part.request);
  }
  const StreamState* stream = job[0].request->stream.get();
  lock.unlock();
  for (const std::shared_ptr<Request>& request : ended) engine_->finish(*request);
  lock.lock();

  // Only now, so that a stream's completions come in order too.
  if (stream) queue_.release(stream);
  lock.unlock();
  ended.clear();
  job.clear();
  lock.lock();
}

void Scheduler::keep_time(Lock& lock) {
  while (!is_closed_ || queue_.size() > 0) {
    const TimePoint now = Clock::now();
    if (now < next_deadline_) {
      wait_until(deadline_changed_, lock, next_deadline_);
      continue;
    }
    Requests expired = queue_.remove_expired(now);
    next_deadline_ = queue_.earliest_deadline();
    abandon(std::move(expired), lock);
  }
}

void Scheduler::cancel(const Request& request) {
  Lock lock(mutex_);
  if (!request.is_queued) return;
  Requests removed;
  removed.push_back(queue_.remove(request));
  abandon(std::move(removed), lock);
}

void Scheduler::abandon(Requests requests, Lock& lock) {
  std::vector<Request*> ended;
  for (const std::shared_ptr<Request>& request : requests) {
    request->error = reason_to_stop(request->options);
    if (!request->error) request->error = closed_error();
    if (request->parts_running == 0) ended.push_back(request.get());
  }
  lock.unlock();
  for (Request* request : ended) engine_->finish(*request);
  requests.clear();
  lock.lock();
}

void Scheduler::close(Runner::Pending pending) {
  Lock lock(mutex_);
  is_closed_ = true;
  work_changed_.notify_all();
  deadline_changed_.notify_one();
  if (pending == Runner::Pending::kCancel) {
    engine_->interrupt_jobs();
    abandon(queue_.remove_all(), lock);
  }
  if (is_own_thread()) return;
  thread_ended_.wait(lock, [&] { return live_threads_ == 0; });
  join_threads();
}

void Scheduler::join_threads() {
  for (std::thread& thread : std::exchange(threads_, {})) {
    if (thread.get_id() == std::this_thread::get_id()) {
      thread.detach();
    } else {
      thread.join();
    }
  }
}

}  // namespace kiln::serving
