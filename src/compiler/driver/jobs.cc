#include "compiler/driver/jobs.h"

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

#include "common/base/error.h"
#include "common/base/interrupt.h"

namespace kiln {
namespace {

/// Calls `work` on up to `threads` threads, this among them, and rethrows the first exception.
void work_on_threads(int threads, FunctionRef<void()> work) {
  InterruptRelay relay;
  std::mutex mutex;
  std::condition_variable helper_ended;
  size_t ended = 0;
  std::exception_ptr failure;
  const auto attempt = [&] {
    try {
      work();
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
      relay.interrupt();
    }
  };
  const auto help = [&] {
    const InterruptScope listening = relay.listen();
    attempt();
    const std::scoped_lock lock(mutex);
    ++ended;
    helper_ended.notify_one();
  };
  std::vector<std::jthread> helpers;
  try {
    while (std::ssize(helpers) + 1 < threads) helpers.emplace_back(help);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  attempt();
  std::unique_lock lock(mutex);
  relay.await(helper_ended, lock, [&] { return ended == helpers.size(); });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void run_jobs(const std::vector<std::string>& names, int threads, FunctionRef<void(int)> job) {
  const int count = static_cast<int>(names.size());
  std::vector<std::exception_ptr> failures(count);
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int index = next++; index < count; index = next++) {
      try {
        job(index);
      } catch (const Error&) {
        failures[index] = std::current_exception();
      } catch (...) {
        next = count;
        throw;
      }
    }
  };
  work_on_threads(std::min(threads, count), work);

  std::string errors;
  for (int index = 0; index < count; ++index) {
    try {
      if (failures[index]) std::rethrow_exception(failures[index]);
    } catch (const Error& error) {
      errors += fmt::format("{}{}: {}", errors.empty() ? "" : "\n", names[index], error.what());
    }
  }
  if (!errors.empty()) throw Error(errors);
}

}  // namespace kiln
