#include <deque>

#include "common/base/error.h"
#include "common/base/interrupt.h"
#include "kiln/session.h"
#include "runtime/core/inputs.h"

namespace kiln {

struct AnchorQueue::State {
  Anchor anchor;
  size_t depth = 0;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Datum> values;
  bool is_closed = false;
};

AnchorQueue::AnchorQueue(const Anchor& anchor, int depth) : state_(std::make_shared<State>()) {
  if (depth < 1) fail("the depth of a queue is {}, and must be at least 1", depth);
  state_->anchor = anchor;
  state_->depth = depth;
}

bool AnchorQueue::push(Datum value, Wait wait) const {
  State& state = *state_;
  // Refused here, a bad value leaves the queues of the other inputs in step.
  if (state.anchor.direction == Anchor::Direction::kInput) check_input(state.anchor, value);
  std::unique_lock lock(state.mutex);
  const auto has_room = [&] { return state.is_closed || state.values.size() < state.depth; };
  if (!wait_for(state.changed, lock, wait, has_room) || state.is_closed) return false;
  state.values.push_back(std::move(value));
  state.changed.notify_all();
  return true;
}

std::optional<Datum> AnchorQueue::pop(Wait wait) const {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  wait_for(state.changed, lock, wait, [&] { return state.is_closed || !state.values.empty(); });
  if (state.values.empty()) return std::nullopt;
  Datum value = std::move(state.values.front());
  state.values.pop_front();
  state.changed.notify_all();
  return value;
}

void AnchorQueue::close() const {
  const std::scoped_lock lock(state_->mutex);
  state_->is_closed = true;
  state_->changed.notify_all();
}

bool AnchorQueue::is_closed() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->is_closed;
}

const Anchor& AnchorQueue::anchor() const { return state_->anchor; }

}  // namespace kiln
