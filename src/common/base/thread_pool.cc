#include "common/base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "common/base/cpu_quota.h"
#include "common/base/integer.h"
#include "common/base/memory.h"

namespace kiln {
namespace {

/// Longer than the serial stretches inside a run, and short enough to go unnoticed after one.
constexpr auto kSpinTime = std::chrono::microseconds(500);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Returns whether `done` came true within `kSpinTime`.
template <class Done>
bool spin_until(const Done& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 256; ++i) {
      if (done()) return true;
      relax();
    }
    // The thread that is awaited may be queued on this very core.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Differs between a process and its forked child, which has none of the parent's threads.
int fork_generation() {
  static std::atomic<int> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : static_cast<int>(std::thread::hardware_concurrency());
  if (const int64_t quota = cpu_quota()) cores = std::min(cores, quota);
  return static_cast<int>(std::clamp<int64_t>(cores, 1, ThreadPool::kMaxThreads));
}

/// The helper threads and the job in hand. A job is open while `epoch_` is odd. The caller waits
/// only for helpers that have joined, so one that is asleep or descheduled delays nobody.
class ThreadPool::Crew {
 public:
  explicit Crew(int size) : shares_(size) {
    try {
      for (int worker = 1; worker < size; ++worker) {
        helpers_.emplace_back([this, worker] { serve(worker); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start {} threads: {}", size, error.what());
    } catch (...) {
      stop();
      throw;
    }
  }
  ~Crew() { stop(); }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  bool is_from_parent() const { return generation_ != fork_generation(); }

  void run(int64_t count, const Task& task) {
    const auto size = std::ssize(shares_);
    for (int64_t i = 0; i < size; ++i) {
      shares_[i].next.store(count * i / size, std::memory_order_relaxed);
      shares_[i].end = count * (i + 1) / size;
    }
    task_ = &task;
    ++epoch_;
    if (sleepers_ > 0) epoch_.notify_all();
    work(0);
    ++epoch_;
    while (!spin_until([&] { return joined_ == 0; })) {
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void stop() {
    stopping_ = true;
    epoch_ += 2;
    epoch_.notify_all();
    for (std::thread& helper : helpers_) helper.join();
  }

  void serve(int worker) {
    for (uint32_t seen = 0; !stopping_;) {
      if (!spin_until([&] { return epoch_ != seen; })) {
        ++sleepers_;
        epoch_.wait(seen);
        --sleepers_;
      }
      seen = epoch_;
      if (seen % 2 == 0) continue;
      ++joined_;
      if (epoch_ == seen) work(worker);
      --joined_;
    }
  }

  void work(int worker) noexcept {
    try {
      for (size_t turn = 0; turn < shares_.size(); ++turn) {
        Share& share = shares_[(worker + turn) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index < share.end) (*task_)(index, worker);
        }
      }
    } catch (...) {
      const std::scoped_lock lock(error_mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  alignas(kAlignment) std::atomic<uint32_t> epoch_ = 0;
  const Task* task_ = nullptr;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  std::vector<Share> shares_;
  alignas(kAlignment) std::atomic<int> joined_ = 0;
  int generation_ = fork_generation();
  std::exception_ptr error_;
  std::mutex error_mutex_;
  std::vector<std::thread> helpers_;
};

ThreadPool::ThreadPool(int threads) : size_(threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads);
  }
}

ThreadPool::~ThreadPool() {
  // A parent's threads do not exist here, so they cannot be joined.
  if (crew_ && crew_->is_from_parent()) std::ignore = crew_.release();
}

void ThreadPool::run(int64_t count, Task task) {
  if (size_ == 1 || count <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const auto release = [](std::atomic<bool>* busy) {
    busy->store(false, std::memory_order_release);
  };
  const std::unique_ptr<std::atomic<bool>, decltype(release)> guard(&busy_);
  if (crew_ && crew_->is_from_parent()) std::ignore = crew_.release();
  if (!crew_) crew_ = std::make_unique<Crew>(size_);
  crew_->run(count, task);
}

}  // namespace kiln
