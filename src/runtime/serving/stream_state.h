#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "common/base/function_ref.h"
#include "kiln/runner.h"
#include "runtime/serving/paged_state.h"

namespace kiln::serving {

/// What a `Stream` carries from one run to the next.
class StreamState {
 public:
  using Run = FunctionRef<std::vector<Datum>(std::span<const Datum> inputs)>;

  /// `unfrozen` are the inputs that requests give. The rest is as for `Runner::stream`.
  StreamState(Package package, const std::vector<Anchor>& unfrozen,
              const std::map<std::string, std::string>& feedback, const NamedData& state);

  /// The inputs that requests give, with those that the state can supply made optional.
  const std::vector<Anchor>& inputs() const { return inputs_; }

  /// Completes `inputs`, which are in the package's order, runs, and keeps the new state.
  std::vector<Datum> step(std::span<const Datum> inputs, const RunOptions& options, Run run,
                          RunStep run_step);

  NamedData values() const;

  /// For each output, whether it becomes state.
  const std::vector<bool>& kept_outputs() const { return is_kept_; }

  /// Its requests that went to the scheduler, and have not ended.
  std::atomic<int64_t> unfinished = 0;
  /// Its completions that have yet to return. This rises before `unfinished` falls.
  std::atomic<int64_t> completing = 0;

 private:
  struct Carried {
    size_t output;
    size_t input;
    Datum value;
  };

  /// Whether the request leaves the state to the stream.
  bool is_plain(std::span<const Datum> inputs, const RunOptions& options) const;
  std::vector<Datum> with_state(std::span<const Datum> inputs, const RunOptions& options) const;
  /// Copies the state, unless nothing else can see it.
  void own_state();
  void move_to_pages();
  void move_to_tensors();

  Package package_;
  std::vector<Anchor> inputs_;
  std::vector<bool> is_kept_;
  /// Held for the whole of a step.
  mutable std::mutex mutex_;
  std::vector<Carried> carried_;
  /// Whether the values may be written to. If so, they are never shown, but copied.
  bool owns_state_ = false;
  /// If the state is exactly a decoder's cache.
  std::optional<DecoderStep> step_;
  /// While it is loaded, `carried_` has no values.
  std::optional<PagedState> paged_;
};

}  // namespace kiln::serving
