#include "runtime/serving/request.h"

namespace kiln::serving {

bool should_stop(const RunOptions& options) {
  return options.stop.stop_requested() ||
         (options.deadline && *options.deadline <= std::chrono::steady_clock::now());
}

std::exception_ptr reason_to_stop(const RunOptions& options) {
  if (!should_stop(options)) return nullptr;
  return options.stop.stop_requested()
             ? std::make_exception_ptr(Cancelled("the request was cancelled"))
             : std::make_exception_ptr(DeadlineExceeded("the request's deadline has passed"));
}

std::exception_ptr closed_error() {
  return std::make_exception_ptr(Cancelled("the runner is closed"));
}

}  // namespace kiln::serving
