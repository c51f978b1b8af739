#include "support/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace kiln::tool {
namespace {

constexpr int kWidth = 30;
constexpr std::chrono::milliseconds kInterval(100);

}  // namespace

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), is_visible_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (is_visible_) std::fputs(kClearLine, stderr);
}

void ProgressBar::show(int64_t done, int64_t total) {
  const Clock::time_point now = Clock::now();
  if (!is_visible_ || total <= 0 || (done < total && now - last_drawn_ < kInterval)) return;
  last_drawn_ = now;
  const double share = std::clamp(static_cast<double>(done) / static_cast<double>(total), 0.0, 1.0);
  const double elapsed = std::chrono::duration<double>(now - start_).count();
  const std::string left =
      done > 0 ? fmt::format(", {:.0f} s left", elapsed / share - elapsed) : "";
  fmt::print(stderr, "{}{} [{:<{}}] {}/{}{}", kClearLine, label_,
             std::string(static_cast<size_t>(share * kWidth), '#'), kWidth, done, total, left);
}

}  // namespace kiln::tool
