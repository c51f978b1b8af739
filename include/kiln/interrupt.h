#pragma once

#include <functional>

namespace kiln {

/// Lets a program end Kiln's long work, as on Ctrl-C. While a scope lives, the calls that its
/// thread makes to compile, run, wait or save call `check` between their steps. Whatever that
/// throws comes out of the call, which leaves no file behind and every object usable.
///
/// `check` is called as often as once a layer, so it must be quick. It should not throw `Error`,
/// which stands for bad input. One kernel, or one training step, is never cut short. Scopes nest,
/// and only the innermost counts; an empty `check` lets nothing interrupt.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  std::function<void()> check_;
  const std::function<void()>* outer_;
};

}  // namespace kiln
