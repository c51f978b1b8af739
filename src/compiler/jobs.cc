#include "compiler/jobs.h"

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace kiln {

void run_jobs(const std::vector<std::string>& names, int threads, FunctionRef<void(int)> job) {
  const int count = static_cast<int>(names.size());
  std::vector<std::exception_ptr> failures(count);
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int index = next++; index < count; index = next++) {
      try {
        job(index);
      } catch (...) {
        failures[index] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    try {
      while (std::ssize(helpers) + 1 < std::min(threads, count)) helpers.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    work();
  }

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
