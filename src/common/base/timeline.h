#pragma once

#include <chrono>
#include <vector>

namespace kiln {

/// Points in the work that one thread gives a device. By default it reads the host's clock.
class Timeline {
 public:
  using Times = std::vector<std::chrono::steady_clock::time_point>;

  virtual ~Timeline() = default;
  /// Notes when all that has been launched so far is done.
  virtual void stamp() { times_.push_back(std::chrono::steady_clock::now()); }
  /// Waits for that work, and gives the stamps on the host's clock.
  virtual Times read() { return times_; }

 private:
  Times times_;
};

}  // namespace kiln
