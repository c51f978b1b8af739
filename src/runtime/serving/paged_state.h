#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/base/function_ref.h"
#include "common/package/decoder.h"
#include "kiln/runner.h"
#include "runtime/core/page_pool.h"

namespace kiln::serving {

/// A stream's state as the pages that `Decoder::step` appends to. The step stands in for the main
/// program only where the two compute the same: for one token of each row, with nothing masked.
/// Inputs and outputs are in the package's order.
class PagedState {
 public:
  using RunStep = FunctionRef<std::vector<Datum>(std::span<const Datum>, const RaggedBatch&)>;

  /// Nothing, unless `feedback` is exactly the cache of a decoder whose other output is its logits.
  static std::optional<PagedState> of(const Package& package,
                                      const std::map<std::string, std::string>& feedback);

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
  struct Layer {
    size_t keys;
    size_t values;
    size_t present_keys;
    CacheSlot slot;
  };
  struct Row {
    std::vector<std::shared_ptr<std::byte>> memory;
    std::vector<std::byte*> pages;
  };

  explicit PagedState(Package package);
  bool suits(const Anchor& anchor, const Tensor& value) const;
  Tensor::Shape logits_shape() const { return {batch_, 1, decoder().vocabulary}; }
  const Decoder& decoder() const;
  void reserve(Row& row, int64_t tokens);

  Package package_;
  std::vector<Layer> layers_;
  std::vector<bool> is_state_;
  size_t tokens_ = 0;
  size_t logits_ = 0;
  DType dtype_ = DType::kFloat32;

  /// Of the state, whether or not it is loaded. `batch_` is 0 if the last run did not grow it.
  int64_t batch_ = 0;
  int64_t length_ = 0;
  std::optional<PagePool> pool_;
  std::vector<Row> rows_;
};

}  // namespace kiln::serving
