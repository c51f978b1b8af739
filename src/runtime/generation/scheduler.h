#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>

#include "runtime/generation/model.h"
#include "runtime/generation/page_cache.h"
#include "runtime/generation/sampler.h"

namespace kiln::generation {

struct Request {
  explicit Request(const GenerationOptions& options) : sampler(options) {}

  // Once it is submitted, only the thread that runs a step uses these.
  Sampler sampler;
  /// The prompt, and what has been generated.
  Ints tokens;
  int64_t tokens_left = 0;
  Ints stop_tokens;
  std::vector<Datum> encoder_inputs;
  /// If set, it receives every token's logits, and nothing is generated.
  std::optional<Tensor> logits;
  bool has_generated = false;
  /// What its source took when it last had no room, so that it is not encoded again in vain.
  int64_t source_bytes = 0;

  // The scheduler's lock guards these two.
  std::deque<int64_t> unread;
  std::exception_ptr error;

  std::atomic<Generation::Ending> ending = Generation::Ending::kNone;
  std::atomic<int64_t> reused_tokens = 0;
};

/// Joins requests into steps. It has no thread: a caller that waits for a token runs the next step,
/// unless another is doing so. When the cache is full, the newest request gives up its pages and
/// waits, which changes none of its tokens.
class Scheduler {
 public:
  Scheduler(const Package& package, const GeneratorOptions& options);

  const Model& model() const { return model_; }

  /// Throws if its prompt could never fit in the cache.
  void submit(std::shared_ptr<Request> request);
  /// As `Generation::next`.
  std::optional<int64_t> next(Request& request);
  void cancel(Request& request);

 private:
  struct Running {
    std::shared_ptr<Request> request;
    std::unique_ptr<PageCache::Lease> lease;
    EncodedSource source;

    int64_t pending() const { return std::ssize(request->tokens) - lease->length(); }
  };
  /// So many of a request's pending tokens.
  struct Share {
    Running* running;
    int64_t count;
  };

  void step();
  bool has_room(Running& running);
  void make_room_for_running();
  void admit_waiting();
  /// Returns false if it must wait. Throws if it never can run.
  bool admit(const std::shared_ptr<Request>& request);
  std::vector<Share> plan();
  void run(std::span<const Share> shares);
  void deliver(Running& running, std::span<float> logits);
  void end(Request& request, Generation::Ending ending, std::exception_ptr error = {});
  Error cache_is_too_small(const Request& request) const;

  Model model_;
  int64_t cache_bytes_;

  // Only the thread that runs a step uses these. The oldest requests come first.
  PageCache cache_;
  std::vector<Running> running_;
  std::deque<std::shared_ptr<Request>> waiting_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<Request>> submitted_;
  bool is_stepping_ = false;
};

}  // namespace kiln::generation
