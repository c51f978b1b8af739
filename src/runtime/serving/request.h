#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "kiln/runner.h"
#include "runtime/serving/batcher.h"

namespace kiln::serving {

using TimePoint = std::chrono::steady_clock::time_point;

/// A call that goes through the queue.
struct Request {
  // These are fixed by the time that it is queued.

  /// In the package's order, with the frozen ones.
  std::vector<Datum> inputs;
  RunOptions options;
  Completion done;
  TimePoint arrival = std::chrono::steady_clock::now();
  std::shared_ptr<StreamState> stream;
  /// Empty if it runs alone.
  std::optional<BatchShape> batch;

  // The scheduler's lock guards these.

  bool has_started = false;
  bool is_queued = false;
  int parts_running = 0;
  /// The outputs of each part that has run, by its first row.
  std::map<int64_t, std::vector<Datum>> results;
  std::exception_ptr error;

  /// Destroying this waits for a callback that needs the scheduler's lock, so the last reference to
  /// a request must not be dropped under that lock.
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

/// The share of a request that is in one run: all of it, or else the rows [begin, end).
struct RequestPart {
  std::shared_ptr<Request> request;
  int64_t begin = 0;
  int64_t end = 0;
  std::vector<Datum> outputs;
  std::exception_ptr error;
};

/// The parts that run together.
using Job = std::vector<RequestPart>;

/// `Cancelled` or `DeadlineExceeded` if nobody wants the result any more, and otherwise null.
std::exception_ptr reason_to_stop(const RunOptions& options);
bool should_stop(const RunOptions& options);

std::exception_ptr closed_error();

}  // namespace kiln::serving
