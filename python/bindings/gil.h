#pragma once

#include <Python.h>
#include <unistd.h>

#include <cstdint>

#include "kiln/interrupt.h"

namespace kiln::python {

/// Lets other Python threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Before 3.14, Python unwinds a daemon thread that asks for the GIL during shutdown, which
      // would abort the process from here. The thread sleeps instead, as it does in later versions.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Runs Python's signal handlers ten times a second, and throws what they raise.
class SignalCheck {
 public:
  void operator()();

 private:
  int64_t due_ms_ = 0;
};

/// Ctrl-C still ends `work`, with `KeyboardInterrupt`.
template <class Work>
auto without_gil(const Work& work) {
  const InterruptScope signals{SignalCheck()};
  const ReleasedGil released;
  return work();
}

}  // namespace kiln::python
