#pragma once

#include <atomic>
#include <memory>

namespace kiln {

/// Differs between a process and its forked child.
int process_generation();

/// A `T` that is made on first use in each process. A forked child has none of its parent's
/// threads, so it could neither join them nor take a lock that one of them held. It leaves the
/// parent's `T` alone, never destroyed, and makes its own.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    const Slot* slot = slot_.load();
    if (is_ours(slot)) delete slot;
  }

  /// `make` returns a `T`. Threads that race here may each call it, and all but one are dropped.
  template <class Make>
  T& get(const Make& make) {
    Slot* slot = slot_.load(std::memory_order_acquire);
    if (is_ours(slot)) return slot->value;
    std::unique_ptr<Slot> made(new Slot{process_generation(), make()});
    return slot_.compare_exchange_strong(slot, made.get()) ? made.release()->value : slot->value;
  }

  T& get() {
    return get([] { return T(); });
  }

 private:
  struct Slot {
    int generation;
    T value;
  };

  static bool is_ours(const Slot* slot) { return slot && slot->generation == process_generation(); }

  std::atomic<Slot*> slot_ = nullptr;
};

}  // namespace kiln
