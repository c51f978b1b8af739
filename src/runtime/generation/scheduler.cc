#include "runtime/generation/scheduler.h"

#include <algorithm>
#include <utility>

#include "common/base/interrupt.h"

namespace kiln::generation {
namespace {

using Ending = Generation::Ending;

/// Enough for matmuls to run at their peak. A longer prompt goes in chunks, so that it holds up
/// the other requests' tokens only so long.
constexpr int64_t kStepTokens = 256;
constexpr int64_t kMostRunning = kStepTokens / 2;

bool has_ended(const std::shared_ptr<Request>& request) { return request->ending != Ending::kNone; }

}  // namespace

Scheduler::Scheduler(const Package& package, const GeneratorOptions& options)
    : model_(package, options),
      cache_bytes_(options.cache_bytes),
      cache_(model_.pages(), options.cache_bytes) {
  if (const int64_t least = model_.pages().page_bytes(); cache_bytes_ < least) {
    fail("cache_bytes is {}, and this model needs at least {}", cache_bytes_, least);
  }
}

Error Scheduler::cache_is_too_small(const Request& request) const {
  return Error(fmt::format(
      "{} tokens{} do not fit in a cache of {} bytes, which holds {}; raise cache_bytes",
      request.tokens.size(), request.source_bytes > 0 ? " and their source" : "", cache_bytes_,
      cache_.capacity_in_tokens()));
}

void Scheduler::submit(std::shared_ptr<Request> request) {
  if (std::ssize(request->tokens) > cache_.capacity_in_tokens()) throw cache_is_too_small(*request);
  const std::scoped_lock lock(mutex_);
  // Requests that are cancelled before any step must not pile up.
  if (submitted_.size() == submitted_.capacity()) std::erase_if(submitted_, has_ended);
  submitted_.push_back(std::move(request));
}

std::optional<int64_t> Scheduler::next(Request& request) {
  const auto has_news = [&] { return !request.unread.empty() || request.ending != Ending::kNone; };
  std::unique_lock lock(mutex_);
  while (!has_news()) {
    if (is_stepping_) {
      wait_for(changed_, lock, std::chrono::nanoseconds::max(),
               [&] { return has_news() || !is_stepping_; });
      continue;
    }
    std::ranges::move(std::exchange(submitted_, {}), std::back_inserter(waiting_));
    is_stepping_ = true;
    const auto hand_over = [&](Scheduler*) {
      lock.lock();
      is_stepping_ = false;
      changed_.notify_all();
    };
    const std::unique_ptr<Scheduler, decltype(hand_over)> turn(this, hand_over);
    lock.unlock();
    step();
  }
  if (request.unread.empty()) {
    if (request.error) std::rethrow_exception(request.error);
    return std::nullopt;
  }
  const int64_t token = request.unread.front();
  request.unread.pop_front();
  return token;
}

void Scheduler::cancel(Request& request) {
  const std::scoped_lock lock(mutex_);
  if (request.ending == Ending::kNone || !request.unread.empty()) {
    request.ending = Ending::kCancelled;
    request.error = nullptr;
  }
  request.unread.clear();
  changed_.notify_all();
}

void Scheduler::end(Request& request, Ending ending, std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (request.ending != Ending::kNone) return;
  request.ending = ending;
  request.error = std::move(error);
}

// An interrupt may leave at any point before the results are delivered. Nothing is then lost, since
// a sequence's length grows only afterwards, and the next caller repeats the step.
void Scheduler::step() {
  const auto drop_ended = [&] {
    std::erase_if(running_, [](const Running& running) { return has_ended(running.request); });
  };
  drop_ended();
  make_room_for_running();
  admit_waiting();
  if (const std::vector<Share> shares = plan(); !shares.empty()) run(shares);
  drop_ended();
}

bool Scheduler::has_room(Running& running) {
  try {
    return running.lease->reserve(std::ssize(running.request->tokens));
  } catch (const Error&) {
    // The memory ran out before the cache's limit did.
    if (running_.size() == 1) end(*running.request, Ending::kError, std::current_exception());
    return false;
  }
}

void Scheduler::make_room_for_running() {
  for (size_t i = 0; i < running_.size();) {
    Request& request = *running_[i].request;
    if (has_room(running_[i])) {
      ++i;
      continue;
    }
    if (running_.size() == 1)
      end(request, Ending::kError, std::make_exception_ptr(cache_is_too_small(request)));
    waiting_.push_front(running_.back().request);
    running_.pop_back();
  }
}

void Scheduler::admit_waiting() {
  for (; !waiting_.empty() && std::ssize(running_) < kMostRunning; waiting_.pop_front()) {
    const std::shared_ptr<Request>& request = waiting_.front();
    try {
      if (!has_ended(request) && !admit(request)) return;
    } catch (const Error&) {
      end(*request, Ending::kError, std::current_exception());
    }
  }
}

bool Scheduler::admit(const std::shared_ptr<Request>& request) {
  const bool has_source = !request->encoder_inputs.empty();
  const bool is_shared = !has_source && !model_.decoder().mixes_tokens;
  // The last token is computed even if it is known, for its logits.
  const size_t reusable = is_shared && !request->logits ? request->tokens.size() - 1 : 0;
  Running running{request, std::make_unique<PageCache::Lease>(
                               cache_, std::span(request->tokens).first(reusable), is_shared)};
  bool fits = running.lease->reserve(std::ssize(request->tokens)) &&
              running.lease->reserve_other(request->source_bytes);
  if (fits && has_source) {
    running.source = model_.encode(request->encoder_inputs);
    const int64_t reserved = std::exchange(request->source_bytes, running.source.bytes);
    fits = running.lease->reserve_other(running.source.bytes - reserved);
  }
  if (!fits && running_.empty()) throw cache_is_too_small(*request);
  if (!fits) return false;
  if (!request->has_generated) request->reused_tokens = running.lease->length();
  running_.push_back(std::move(running));
  return true;
}

std::vector<Scheduler::Share> Scheduler::plan() {
  // Each request that waits for one token gets it, and prompts share what is left, in order.
  int64_t room = kStepTokens - std::ranges::count(running_, 1, &Running::pending);
  std::vector<Share> shares;
  for (Running& running : running_) {
    // Where tokens mix, a prompt must be cut at the same places whatever else runs.
    const int64_t count = model_.decoder().mixes_tokens ? std::min(running.pending(), kStepTokens)
                          : running.pending() == 1      ? 1
                                                        : std::min(running.pending(), room);
    if (running.pending() > 1) room -= count;
    if (count > 0) shares.push_back({&running, count});
  }
  return shares;
}

void Scheduler::run(std::span<const Share> shares) {
  const auto run_apart = [&] {
    for (const Share& share : shares) run({&share, 1});
  };
  if (shares.size() > 1 && model_.decoder().mixes_tokens) return run_apart();

  std::vector<RaggedBatch::Sequence> sequences;
  Ints tokens, wanted;
  for (const auto& [running, count] : shares) {
    const int64_t past = running->lease->length();
    sequences.push_back(
        {count, past, running->lease->pages(), running->source.length, running->source.pages});
    for (int64_t i = 0; i < count; ++i) {
      if (running->request->logits || i + 1 == running->pending())
        wanted.push_back(std::ssize(tokens));
      tokens.push_back(running->request->tokens[past + i]);
    }
  }
  Tensor logits;
  try {
    logits = model_.step(sequences, tokens, wanted);
  } catch (const Error&) {
    // Only the request that is at fault fails.
    return shares.size() > 1
               ? run_apart()
               : end(*shares[0].running->request, Ending::kError, std::current_exception());
  }

  const int64_t width = model_.decoder().vocabulary;
  std::span<float> rows = logits.elements<float>();
  for (const auto& [running, count] : shares) {
    Request& request = *running->request;
    const int64_t past = running->lease->length();
    running->lease->commit(std::span(request.tokens).subspan(past, count));
    if (request.logits) {
      std::ranges::copy(rows.first(count * width),
                        &request.logits->elements<float>()[past * width]);
      rows = rows.subspan(count * width);
      if (running->pending() == 0) end(request, Ending::kLength);
    } else if (running->pending() == 0) {
      deliver(*running, rows.first(width));
      rows = rows.subspan(width);
    }
  }
}

void Scheduler::deliver(Running& running, std::span<float> logits) {
  Request& request = *running.request;
  try {
    const int64_t token = request.sampler.choose(logits, request.tokens);
    if (std::ranges::count(request.stop_tokens, token) > 0) return end(request, Ending::kStopToken);
    request.tokens.push_back(token);
    request.has_generated = true;
    const std::scoped_lock lock(mutex_);
    if (request.ending != Ending::kNone) return;
    request.unread.push_back(token);
    if (--request.tokens_left == 0) request.ending = Ending::kLength;
  } catch (const std::exception&) {
    end(request, Ending::kError, std::current_exception());
  }
}

}  // namespace kiln::generation
