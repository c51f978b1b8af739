#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kiln/package.h"
#include "kiln/tensor.h"

namespace kiln {

namespace generation {
class Scheduler;
struct Request;
}  // namespace generation

struct GeneratorOptions {
  /// With 0, every core that the process may use.
  int threads = 0;
  /// The most memory that keys and values may take. It is allocated as it is needed. Requests wait
  /// while it is full.
  int64_t cache_bytes = int64_t{4} << 30;
  /// float32 or float16. By default it is float16 if the model's own cache is, or if its layers
  /// round their inputs to integers.
  std::optional<DType> cache_type;
  /// The libraries that implement the package's custom operators.
  std::vector<std::filesystem::path> plugins;
  /// As in `RunnerOptions`.
  bool shares_cores = false;
};

/// For one request. The filters apply in the order of these members.
struct GenerationOptions {
  /// By default, until a stop token or the end of the context.
  std::optional<int64_t> max_tokens;
  /// Divides the positive logit of each token that the sequence has, and multiplies a negative one.
  double repetition_penalty = 1;
  /// With 0, the likeliest token is taken. That is the default, unless a filter or a seed is set,
  /// which makes it 1.
  std::optional<double> temperature;
  /// Keeps so many of the likeliest tokens, or with 0, all.
  int64_t top_k = 0;
  /// Keeps the fewest tokens whose probabilities reach this sum.
  double top_p = 1;
  /// Drops the tokens that are less than this share as likely as the likeliest.
  double min_p = 0;
  /// The same seed gives the same tokens, whatever else is running.
  std::optional<uint64_t> seed;
  /// These end the generation, and are not returned. By default they are the model's own.
  std::optional<std::vector<int64_t>> stop_tokens;
  /// For a model with an encoder: the tokens that the decoder begins with. By default, the model's
  /// start token.
  std::optional<std::vector<int64_t>> decoder_prompt;
};

/// The tokens of one request. Destroying it cancels the request.
class Generation {
 public:
  enum class Ending : uint8_t { kNone, kStopToken, kLength, kCancelled, kError };

  Generation(Generation&&) noexcept = default;
  Generation& operator=(Generation&& other) noexcept;
  ~Generation();

  /// Waits for the next token, and gives nothing after the last. Throws if the request has failed.
  /// The generator has no thread that runs by itself: one of the callers that wait here computes
  /// the next token of every request.
  std::optional<int64_t> next();

  /// Any thread may call it. `next` then gives nothing.
  void cancel();

  Ending ending() const;
  /// How many of the prompt's tokens were in the cache already. It is 0 until the first token.
  int64_t reused_tokens() const;

 private:
  friend class Generator;
  Generation(std::shared_ptr<generation::Scheduler> scheduler,
             std::shared_ptr<generation::Request> request);

  std::shared_ptr<generation::Scheduler> scheduler_;
  std::shared_ptr<generation::Request> request_;
};

/// Generates tokens from a decoder's package. Any number of threads may call it at once, and their
/// requests share each step. Copies are the same generator.
class Generator {
 public:
  /// Throws, with the reason, if the package cannot generate.
  explicit Generator(const Package& package, const GeneratorOptions& options = {});

  /// Continues the prompt. If the model has an encoder, the prompt is that one's input.
  Generation generate(std::span<const int64_t> prompt, const GenerationOptions& options = {}) const;
  /// For an encoder that takes float32 features, such as a spectrogram, with no batch axis.
  Generation generate(const Tensor& features, const GenerationOptions& options = {}) const;

  /// float32 [tokens, vocabulary]: row i scores the token that follows token i.
  Tensor logits(std::span<const int64_t> tokens) const;

  const Package& package() const;
  int64_t vocabulary_size() const;
  /// The most tokens that a prompt and its continuation may have, but for the last one made.
  int64_t context_length() const;
  const std::vector<int64_t>& stop_tokens() const;
  int threads() const;

 private:
  std::shared_ptr<generation::Scheduler> scheduler_;
};

}  // namespace kiln
