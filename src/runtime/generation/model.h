#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kiln/generator.h"
#include "runtime/core/loaded_package.h"
#include "runtime/core/page_pool.h"

namespace kiln::generation {

/// The keys and values that a decoder's layers read of one source.
struct EncodedSource {
  int64_t length = 0;
  int64_t bytes = 0;
  std::vector<PagePool::Page> memory;
  std::vector<std::byte*> pages;
};

/// A package's decoder, and its encoder if it has one, on one pool of threads, and the memory of
/// its caches. Only one thread at a time may use that memory.
class Model {
 public:
  Model(const Package& package, const GeneratorOptions& options);

  const Package& package() const { return package_; }
  const Decoder& decoder() const { return decoder_; }
  int threads() const { return step_->threads(); }
  PagePool& pages() { return pages_; }

  /// The encoder's inputs for its tokens or features, which have no batch axis. Throws if they do
  /// not suit it.
  std::vector<Datum> encoder_inputs(const Tensor& source) const;
  EncodedSource encode(std::span<const Datum> inputs);

  /// Writes the tokens to the sequences' pages, and gives the logits of the `wanted` ones.
  Tensor step(std::span<const RaggedBatch::Sequence> sequences, std::span<const int64_t> tokens,
              std::span<const int64_t> wanted) const;

 private:
  PagePool make_pool(int64_t width, int64_t cache_bytes) const;

  Package package_;
  const Decoder& decoder_;
  DType cache_dtype_;
  bool shares_cores_;
  std::unique_ptr<LoadedPackage> step_;
  std::unique_ptr<LoadedPackage> encoder_;
  std::unique_ptr<LoadedPackage> source_;
  PagePool pages_;
  PagePool source_pages_;
};

}  // namespace kiln::generation
