#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/core/loaded_package.h"
#include "runtime/serving/decoder_step.h"
#include "runtime/serving/request.h"
#include "runtime/serving/statistics.h"

namespace kiln::serving {

/// All of a runner but its queue: the replicas, the frozen inputs and the counts. It does the work
/// of requests on whichever threads call it.
class Engine {
 public:
  Engine(Package package, const RunnerOptions& options);

  const Package& package() const { return first_replica().package(); }
  const LoadedPackage& first_replica() const { return *replicas_[0].loaded; }
  /// Those that are not frozen.
  const std::vector<Anchor>& inputs() const { return inputs_; }
  Counters& counters() { return counters_; }

  bool is_batching() const { return batcher_.has_value(); }
  int64_t max_rows() const { return batcher_ ? batcher_->max_rows() : 0; }
  int64_t max_tokens() const { return batcher_ ? batcher_->max_tokens() : 0; }
  std::chrono::nanoseconds batch_timeout() const { return batch_timeout_; }
  int64_t queue_size() const { return queue_size_; }
  /// How many jobs it takes to keep every device of every replica busy.
  int max_in_flight() const { return max_in_flight_; }

  /// A whole call, with no queue. It is not counted. `stream` may be null.
  std::vector<Datum> run_now(std::span<const Datum> inputs, const RunOptions& options,
                             StreamState* stream);

  /// Adds the frozen inputs to a new request, and readies it for batching. Sets its error if it is
  /// bad.
  void prepare(Request& request) const;

  /// Gives each part its outputs or its error.
  void run(Job& job);

  /// Counts a request that has ended, and calls its completion.
  void finish(Request& request);

  /// Stops the jobs that are running, and all later ones.
  void interrupt_jobs() { are_jobs_interrupted_ = true; }

  /// Frees the memory that runs keep for the next, and has those in progress free theirs.
  void release_memory() const;

 private:
  /// A request with no rows joins no batch, but a package with a fixed one needs it filled.
  std::vector<Datum> run_without_rows(std::span<const Datum> inputs, const RunOptions& options);
  struct Replica {
    std::unique_ptr<LoadedPackage> loaded;
    /// Not counted if there is no other replica to choose.
    std::atomic<int> runs_in_progress = 0;
    /// The decoder's step, which is loaded when a stream first takes it.
    std::unique_ptr<LoadedPackage> step;
    std::once_flag loads_step;
    std::atomic<bool> has_step = false;

    const LoadedPackage& loaded_step();
  };

  void freeze(const NamedData& values, bool is_batched);
  std::vector<Datum> with_frozen(std::span<const Datum> inputs) const;
  /// For `RunControl::outputs`.
  std::vector<Datum> output_memory(const RunOptions& options) const;

  /// For the batcher, which works in the host's memory.
  static void require_host_memory(std::span<const Datum> inputs, const RunOptions& options);

  /// As `static_cache_lengths`, if the memory that is given for each present is its past's.
  std::optional<Ints> shared_cache_lengths(std::span<const Datum> inputs,
                                           const RunOptions& options) const;

  Replica& claim_replica();
  /// If the control has a batch, it runs the decoder's step instead.
  std::vector<Datum> run_main(std::span<const Datum> inputs, RunControl control);
  std::vector<Datum> run_alone(std::span<const Datum> inputs, const RunOptions& options,
                               StreamState* stream, bool is_job);
  void run_batch(std::span<RequestPart> parts);
  /// As `reason_to_stop`, but a job also stops with `interrupt_jobs`.
  std::exception_ptr reason_to_drop(const RunOptions& options, bool is_job) const;
  std::vector<Datum> collect_outputs(Request& request) const;

  std::deque<Replica> replicas_;
  int main_program_;
  /// Whether a run changes the weights. Once begun, such a run is never stopped.
  bool has_state_;
  bool shares_cores_;
  /// By the package's inputs.
  std::vector<std::optional<Datum>> frozen_;
  std::vector<Anchor> inputs_;
  std::optional<DecoderStep> step_;
  std::optional<Batcher> batcher_;
  std::chrono::nanoseconds batch_timeout_{};
  int64_t queue_size_;
  int max_in_flight_ = 1;
  std::optional<Trace> trace_;
  std::atomic<bool> are_jobs_interrupted_ = false;
  Counters counters_;
};

}  // namespace kiln::serving
