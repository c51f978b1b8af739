#include "kiln/generator.h"

#include <algorithm>
#include <utility>

#include "common/base/convert.h"
#include "runtime/generation/scheduler.h"

namespace kiln {
namespace {

using generation::Request;

void check_tokens(const Decoder& decoder, std::span<const int64_t> tokens, std::string_view name) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && tokens[i] < decoder.vocabulary) continue;
    fail("token {}, at index {} of {}, is out of range: the model's tokens are from 0 to {}",
         tokens[i], i, name, decoder.vocabulary - 1);
  }
}

void check_prompt(const Decoder& decoder, std::span<const int64_t> prompt, std::string_view name) {
  if (prompt.empty()) fail("{} is empty, and needs at least one token", name);
  if (std::ssize(prompt) > decoder.context_length) {
    fail("{} has {} tokens, but the model's context holds {}", name, prompt.size(),
         decoder.context_length);
  }
  check_tokens(decoder, prompt, name);
}

std::shared_ptr<Request> make_request(const Decoder& decoder, std::span<const int64_t> prompt,
                                      const GenerationOptions& options) {
  if (options.max_tokens.value_or(0) < 0)
    fail("max_tokens must be 0 or more, not {}", *options.max_tokens);
  if (options.stop_tokens) check_tokens(decoder, *options.stop_tokens, "stop_tokens");
  const int64_t room = decoder.context_length - std::ssize(prompt) + 1;
  auto request = std::make_shared<Request>(options);
  request->tokens.assign(prompt.begin(), prompt.end());
  request->tokens_left = std::min(options.max_tokens.value_or(room), room);
  request->stop_tokens = options.stop_tokens.value_or(decoder.stop_tokens);
  if (request->tokens_left == 0) request->ending = Generation::Ending::kLength;
  return request;
}

}  // namespace

Generation::Generation(std::shared_ptr<generation::Scheduler> scheduler,
                       std::shared_ptr<Request> request)
    : scheduler_(std::move(scheduler)), request_(std::move(request)) {
  scheduler_->submit(request_);
}

Generation& Generation::operator=(Generation&& other) noexcept {
  std::swap(scheduler_, other.scheduler_);
  std::swap(request_, other.request_);
  return *this;
}

Generation::~Generation() {
  if (request_) cancel();
}

std::optional<int64_t> Generation::next() { return scheduler_->next(*request_); }
void Generation::cancel() { scheduler_->cancel(*request_); }
Generation::Ending Generation::ending() const { return request_->ending; }
int64_t Generation::reused_tokens() const { return request_->reused_tokens; }

Generator::Generator(const Package& package, const GeneratorOptions& options)
    : scheduler_(std::make_shared<generation::Scheduler>(package, options)) {}

Generation Generator::generate(std::span<const int64_t> prompt,
                               const GenerationOptions& options) const {
  const Decoder& decoder = scheduler_->model().decoder();
  check_prompt(decoder, prompt, "the prompt");
  if (decoder.source)
    return generate(Tensor::view(DType::kInt64, {std::ssize(prompt)}, prompt.data()), options);
  if (options.decoder_prompt) fail("decoder_prompt applies only to a model with an encoder");
  return {scheduler_, make_request(decoder, prompt, options)};
}

Generation Generator::generate(const Tensor& features, const GenerationOptions& options) const {
  const Decoder& decoder = scheduler_->model().decoder();
  if (!decoder.source) fail("the model has no encoder, so its prompt must be tokens, not features");
  const Ints& prompt = options.decoder_prompt ? *options.decoder_prompt : decoder.start_tokens;
  check_prompt(decoder, prompt, "decoder_prompt");
  const std::shared_ptr<Request> request = make_request(decoder, prompt, options);
  request->encoder_inputs = scheduler_->model().encoder_inputs(features);
  return {scheduler_, request};
}

Tensor Generator::logits(std::span<const int64_t> tokens) const {
  const Decoder& decoder = scheduler_->model().decoder();
  if (decoder.source) fail("logits are only for a model with no encoder");
  check_prompt(decoder, tokens, "the prompt");
  const std::shared_ptr<Request> request = make_request(decoder, tokens, {});
  Tensor logits(DType::kFloat32, {std::ssize(tokens), decoder.vocabulary});
  request->logits = logits;
  Generation(scheduler_, request).next();
  return logits;
}

const Package& Generator::package() const { return scheduler_->model().package(); }
int64_t Generator::vocabulary_size() const { return scheduler_->model().decoder().vocabulary; }
int64_t Generator::context_length() const { return scheduler_->model().decoder().context_length; }
const Ints& Generator::stop_tokens() const { return scheduler_->model().decoder().stop_tokens; }
int Generator::threads() const { return scheduler_->model().threads(); }

}  // namespace kiln
