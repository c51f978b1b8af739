#include "runtime/core/frame_pool.h"

#include <algorithm>

namespace kiln {

std::unique_ptr<ExecutionFrame> FramePool::acquire(const LoadedProgram& program) {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) {
    idle_.reserve(acquired_ + 1);
    idle_.push_back(std::make_unique<ExecutionFrame>(program));
  }
  std::unique_ptr<ExecutionFrame> frame = std::move(idle_.back());
  idle_.pop_back();
  ++acquired_;
  least_idle_ = std::min(least_idle_, idle_.size());
  return frame;
}

void FramePool::release(std::unique_ptr<ExecutionFrame> frame) noexcept {
  const std::scoped_lock lock(mutex_);
  --acquired_;
  if (is_closed_) return;
  idle_.push_back(std::move(frame));
  if (++runs_since_trim_ < kRunsPerTrim) return;
  idle_.erase(idle_.begin(), idle_.begin() + static_cast<ptrdiff_t>(least_idle_));
  least_idle_ = idle_.size();
  runs_since_trim_ = 0;
}

void FramePool::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  idle_.clear();
}

}  // namespace kiln
