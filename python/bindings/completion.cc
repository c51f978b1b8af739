#include "completion.h"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <thread>

#include "gil.h"
#include "text.h"

namespace kiln::python {
namespace {

/// The GIL guards this.
bool is_exiting = false;

/// Requests whose completions have yet to let go of the GIL. A forked child has none.
std::atomic<int64_t>& unfinished() {
  static std::atomic<int64_t> count = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { count = 0; });
  return count;
}

/// The exception that Python would see if a function of the module threw `error`.
nb::object to_exception(const std::exception_ptr& error) {
  try {
    return nb::cpp_function([&error] { std::rethrow_exception(error); })();
  } catch (const nb::python_error& raised) {
    return nb::borrow(raised.value());
  }
}

struct Receiver {
  ConvertOutputs convert;
  nb::object done;

  nb::object outcome(const std::vector<Datum>& outputs, const std::exception_ptr& error) const {
    if (error) return to_exception(error);
    try {
      return convert(outputs);
    } catch (...) {
      return to_exception(std::current_exception());
    }
  }
};

void complete(Receiver* receiver, const std::vector<Datum>& outputs,
              const std::exception_ptr& error) {
  const auto count_off = [](std::atomic<int64_t>* count) { --*count; };
  const std::unique_ptr<std::atomic<int64_t>, decltype(count_off)> counted(&unfinished());
  const nb::gil_scoped_acquire gil;
  const std::unique_ptr<Receiver> owned(receiver);
  try {
    const nb::object outcome = owned->outcome(outputs, error);
    // Whoever sees the result must find the inputs released.
    owned->convert = nullptr;
    owned->done(outcome);
  } catch (nb::python_error& raised) {
    raised.discard_as_unraisable(owned->done);
  }
}

}  // namespace

void start_request(const std::function<void(Completion)>& start, ConvertOutputs convert,
                   nb::object done) {
  if (is_exiting) throw Cancelled("the interpreter is shutting down");
  auto* receiver = new Receiver{std::move(convert), std::move(done)};
  ++unfinished();
  try {
    without_gil([&] {
      start([receiver](const std::vector<Datum>& outputs, const std::exception_ptr& error) {
        complete(receiver, outputs, error);
      });
    });
  } catch (...) {
    --unfinished();
    delete receiver;
    throw;
  }
}

void end_requests(nb::handle cancel_all) {
  is_exiting = true;
  cancel_all();
  const ReleasedGil released;
  while (unfinished() > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace kiln::python
