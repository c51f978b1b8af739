#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/core/page_pool.h"
#include "runtime/serving/decoder_step.h"

namespace kiln::serving {

/// A stream's growing cache, as the pages that a decoder's step appends to.
class PagedState {
 public:
  /// The step must outlive it.
  explicit PagedState(const DecoderStep& step) : step_(step) {}

  /// Learns from a run of the main program whether its cache grows. One that has room to spare, or
  /// that slides, does not.
  void note_run(std::span<const Datum> inputs, std::span<const Datum> outputs);

  /// Whether the step can serve a request that follows the last run.
  bool suits(std::span<const Datum> inputs, const RunOptions& options) const;

  bool is_loaded() const { return !rows_.empty(); }
  /// Copies the state from these inputs, which are in the host's memory.
  void load(std::span<const Datum> inputs);
  /// The state, as the inputs that it feeds. The other inputs are empty.
  std::vector<Datum> tensors() const;
  void unload() { rows_.clear(), pool_.reset(); }

  /// Gives the logits among empty outputs. If it throws, the state is as it was.
  std::vector<Datum> step(std::span<const Datum> inputs, const RunOptions& options, RunStep run);

 private:
  struct Row {
    std::vector<std::shared_ptr<std::byte>> memory;
    std::vector<std::byte*> pages;
  };

  void reserve(Row& row, int64_t tokens);

  const DecoderStep& step_;
  /// Of the state, whether or not it is loaded. `batch_` is 0 if the last run did not grow it.
  int64_t batch_ = 0;
  int64_t length_ = 0;
  std::optional<PagePool> pool_;
  std::vector<Row> rows_;
};

}  // namespace kiln::serving
