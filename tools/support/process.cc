#include "support/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <exception>
#include <string_view>
#include <tuple>

#include "kiln/interrupt.h"
#include "support/progress.h"

namespace kiln::tool {
namespace {

std::atomic<bool> is_writing = false;
std::atomic<int> received_signal = 0;

void write_to_stderr(std::string_view text) {
  std::ignore = write(STDERR_FILENO, text.data(), text.size());
}

/// Dies of the signal itself, since only that makes a shell stop its script too.
[[noreturn]] void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  if (isatty(STDERR_FILENO) != 0) write_to_stderr(kClearLine);
  write_to_stderr(signal == SIGINT ? "kiln: interrupted\n" : "kiln: terminated\n");
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::raise(signal);
  // A container's first process is immune to signals that it does not handle.
  _exit(128 + signal);
}

void on_signal(int signal) {
  received_signal = signal;
  if (!is_writing) die_of(signal);
}

}  // namespace

void prepare_process() {
  // Or else the next file to be opened would take the stream's number, and receive its text.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) std::ignore = open("/dev/null", O_RDONLY);
  }
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // What nohup or a shell has set to be ignored stays so.
    if (std::signal(signal, on_signal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

void while_writing(const std::function<void()>& write) {
  const InterruptScope scope([] {
    if (received_signal != 0) throw std::exception();
  });
  std::exception_ptr error;
  is_writing = true;
  try {
    write();
  } catch (...) {
    error = std::current_exception();
  }
  is_writing = false;
  if (received_signal != 0) die_of(received_signal);
  if (error) std::rethrow_exception(error);
}

}  // namespace kiln::tool
