#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace kiln::tool {

inline constexpr const char* kClearLine = "\r\x1b[K";

/// Draws on standard error if that is a terminal, and clears its line at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(int64_t done, int64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  bool is_visible_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_;
};

}  // namespace kiln::tool
