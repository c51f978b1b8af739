#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "kiln/datum.h"
#include "kiln/error.h"
#include "kiln/package.h"
#include "kiln/trace.h"

namespace kiln {

using NamedData = std::map<std::string, Datum, std::less<>>;

/// The request was refused, because `RunnerOptions::queue_size` others are waiting.
class QueueFull : public Error {
 public:
  using Error::Error;
};

/// The request's deadline passed before it had a result.
class DeadlineExceeded : public Error {
 public:
  using Error::Error;
};

/// The request was asked to stop, or its runner was closed.
class Cancelled : public Error {
 public:
  using Error::Error;
};

/// Joins requests into one run. The model must treat each row along `axis` on its own.
struct Batching {
  /// The batch axis: its name, or its position in the inputs and outputs. Requests share a batch
  /// only if they agree on each input that lacks it.
  std::variant<std::string, int> axis;
  /// Rows in one run. With 0: the package's size for the axis if that is fixed, and otherwise 32,
  /// or 1,024 if it has a padding mask.
  int64_t max_size = 0;
  /// The longest that a request waits for its batch to fill.
  std::chrono::nanoseconds timeout = std::chrono::milliseconds(1);
  /// By input: the value that pads its other dynamic axes at their ends. The model must ignore it.
  /// An input with none is never padded, so requests are grouped by its shape.
  /// The inputs that a padding mask covers need none.
  std::map<std::string, double> padding;
  /// For a package with a padding mask: the real tokens in one run. With 0, 2,048.
  int64_t max_tokens = 0;
};

struct RunnerOptions {
  /// Threads that share one run. With 0, the replicas divide the cores that the process may use.
  int threads = 0;
  /// Instances that run side by side, each with its own threads. They share one copy of the
  /// weights.
  int replicas = 1;
  /// Inputs that requests leave out, and new values for replaceable weights. Views are copied.
  NamedData frozen_inputs;
  std::optional<Batching> batching;
  /// How many requests may wait. One more is refused with `QueueFull`.
  int64_t queue_size = 4096;
  /// Receives the events of every run.
  std::optional<Trace> trace;
  /// The libraries that implement the package's custom operators.
  std::vector<std::filesystem::path> plugins;
  /// Has each run wait its turn for cores, among the process's runners and generators that do so.
  bool shares_cores = false;
};

/// For one request. A run notices its deadline and its token between instructions.
struct RunOptions {
  /// The caller's memory for some or all outputs, by name. Each must have exactly its result's type
  /// and shape, and overlap no other. It may be the very tensor of an input, which is then
  /// replaced, but may not overlap one otherwise. If the request fails, all but inputs have
  /// undefined contents.
  std::map<std::string, Tensor, std::less<>> outputs;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::stop_token stop;
  /// As `outputs`, for memory on a GPU.
  std::map<std::string, DeviceTensor, std::less<>> device_outputs;
  /// Where the other outputs go, if they are tensors of numbers: a GPU such as "cuda:0", or with
  /// none, the host.
  std::string device;
};

/// Percentiles are within 2% of the true ones.
struct Latency {
  std::chrono::nanoseconds mean{}, p50{}, p90{}, p99{}, max{};
};

/// Counted since the runner was made. Each request that has ended is in one of the first five.
struct Statistics {
  uint64_t completed = 0;
  uint64_t failed = 0;
  uint64_t refused = 0;  ///< `QueueFull`
  uint64_t expired = 0;  ///< `DeadlineExceeded`
  uint64_t cancelled = 0;
  /// Requests in the queue now.
  uint64_t waiting = 0;
  /// Of the main program. A batch is one.
  uint64_t runs = 0;
  /// Exceptions that completions threw, which are dropped.
  uint64_t callback_errors = 0;
  /// Of completed requests, from the call to the result.
  Latency latency;
  /// Of the requests that went through the queue, from the call to the start of their run.
  Latency queue_time;
};

/// What one device of a device file has done for a runner.
struct DeviceUsage {
  std::string device;
  /// Its weights, and the most that each context has held in activations, inputs and outputs.
  uint64_t peak_bytes = 0;
  /// Of its partitions, all told.
  uint64_t runs = 0;
};

/// Receives a request's outputs in order, or else its error. It is called exactly once, on any
/// thread, perhaps before the request's own call returns. While it runs, that thread serves nobody,
/// and it must not wait for a request in the queue.
using Completion = std::function<void(std::vector<Datum> outputs, std::exception_ptr error)>;

class Stream;

/// Runs a package. Any number of threads may call it at once, and so may a forked child.
///
/// Inputs are read where they lie and never written, so a view must last until its request ends.
/// Outputs belong to the caller.
class Runner {
 public:
  explicit Runner(Package package, const RunnerOptions& options = {});
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  /// As `close(Pending::kCancel)`.
  ~Runner();

  /// Without batching, this runs at once on the calling thread.
  NamedData run(const NamedData& inputs, const RunOptions& options = {}) const;

  /// Queues the request. Throws `QueueFull`, or `Cancelled` if the runner is closed. Any other
  /// error goes to the future.
  std::future<NamedData> run_async(const NamedData& inputs, RunOptions options = {}) const;

  /// The same two, with data in the order of `inputs()` and `Package::outputs()`. If the second
  /// throws, `done` is not called.
  std::vector<Datum> run_in_order(std::span<const Datum> inputs,
                                  const RunOptions& options = {}) const;
  void run_in_order_async(std::vector<Datum> inputs, Completion done,
                          RunOptions options = {}) const;

  /// Puts named inputs in order. Throws if one is unknown, or missing and not optional.
  std::vector<Datum> order_inputs(const NamedData& inputs) const;

  /// Starts a series of runs. `feedback` maps outputs to the inputs that they become in the next
  /// run, and `state` has the first values of those inputs. Views and tensors on a device are
  /// copied.
  Stream stream(const std::map<std::string, std::string>& feedback,
                const NamedData& state = {}) const;

  /// Runs the save program, and writes what it gives as a weights file for `Package::load`.
  void save_checkpoint(const std::filesystem::path& file) const;

  enum class Pending : uint8_t { kFinish, kCancel };

  /// Refuses new requests, and waits until those that went to the queue have ended. Called from a
  /// completion, it may return sooner.
  void close(Pending pending = Pending::kFinish) const;

  Statistics statistics() const;
  /// Empty unless the package was compiled for a device file.
  std::vector<DeviceUsage> device_usage() const;
  const Package& package() const;
  /// The package's inputs, less the frozen ones.
  const std::vector<Anchor>& inputs() const;
  /// For each replica.
  int threads() const;

 private:
  friend class Stream;
  class Impl;
  std::shared_ptr<Impl> impl_;
};

namespace serving {
class StreamState;
}

/// Runs in which some outputs stay behind as the next run's inputs, with no copy. They happen one
/// at a time, in the order of the calls, and are never batched. Each waits for the completion of
/// the one before, unless a completion calls it. One that fails leaves the state as it was. Copies
/// are the same stream, and it closes with its runner.
class Stream {
 public:
  /// As the runner's. An input that is left out comes from the state, and the outputs that become
  /// the state are not returned: in order, they are empty.
  NamedData run(const NamedData& inputs, const RunOptions& options = {}) const;
  std::future<NamedData> run_async(const NamedData& inputs, RunOptions options = {}) const;
  std::vector<Datum> run_in_order(std::span<const Datum> inputs,
                                  const RunOptions& options = {}) const;
  void run_in_order_async(std::vector<Datum> inputs, Completion done,
                          RunOptions options = {}) const;
  std::vector<Datum> order_inputs(const NamedData& inputs) const;

  /// By input name, and in the host's memory. The tensors may be the stream's own, so do not write
  /// to them.
  NamedData state() const;

 private:
  friend class Runner;
  Stream(std::shared_ptr<Runner::Impl> runner, std::shared_ptr<serving::StreamState> state);

  std::shared_ptr<Runner::Impl> runner_;
  std::shared_ptr<serving::StreamState> state_;
};

}  // namespace kiln
