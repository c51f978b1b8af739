#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "common/base/function_ref.h"
#include "common/package/decoder.h"
#include "kernels/interface/ragged_batch.h"
#include "kiln/runner.h"

namespace kiln::serving {

using RunStep = FunctionRef<std::vector<Datum>(std::span<const Datum>, const RaggedBatch&)>;

/// `Decoder::step`, standing in for the main program where the two compute the same: for one token
/// of each row, with nothing masked. Inputs and outputs are in the package's order.
class DecoderStep {
 public:
  /// The places of one layer's cache among the inputs and the outputs.
  struct Layer {
    size_t keys;
    size_t values;
    size_t present_keys;
    size_t present_values;
    CacheSlot slot;
  };

  /// Nothing, unless the package is a decoder whose outputs are its cache and its logits.
  static std::optional<DecoderStep> of(const Package& package);

  const Package& package() const { return package_; }
  const Decoder& decoder() const;
  const std::vector<Layer>& layers() const { return layers_; }
  /// Of the cache.
  DType dtype() const { return dtype_; }
  size_t tokens_input() const { return tokens_; }
  /// The past that each present feeds.
  std::map<std::string, std::string> feedback() const;

  /// Whether the inputs but the cache continue rows that have pasts of these lengths.
  bool continues(std::span<const Datum> inputs, IntsView pasts) const;
  /// Whether it can give the outputs but the cache as the options ask.
  bool can_deliver(const RunOptions& options, int64_t rows) const;

  /// Gives the logits among empty outputs.
  std::vector<Datum> take(std::span<const Datum> inputs, const RunOptions& options,
                          const RaggedBatch& batch, RunStep run) const;

 private:
  explicit DecoderStep(Package package);
  Tensor::Shape logits_shape(int64_t rows) const { return {rows, 1, decoder().vocabulary}; }

  Package package_;
  std::vector<Layer> layers_;
  std::vector<bool> is_cache_;
  size_t tokens_ = 0;
  size_t logits_ = 0;
  DType dtype_ = DType::kFloat32;
};

}  // namespace kiln::serving
