#include "gil.h"

#include <nanobind/nanobind.h>

#include <sys/syscall.h>
#include <ctime>

namespace kiln::python {

void SignalCheck::operator()() {
  // Taking the GIL from a busy thread costs 5 ms, so it must be rare.
  constexpr int64_t kIntervalMs = 100;
  // This clock is several times quicker to read than the exact one.
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const int64_t now_ms = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (due_ms_ == 0) due_ms_ = now_ms + kIntervalMs;
  if (now_ms < due_ms_) return;
  due_ms_ = now_ms + kIntervalMs;
  // Python handles signals only on its main thread.
  if (syscall(SYS_gettid) != getpid()) return;
  const nanobind::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

}  // namespace kiln::python
