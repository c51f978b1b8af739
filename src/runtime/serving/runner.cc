#include "kiln/runner.h"

#include <utility>

#include "common/base/interrupt.h"
#include "runtime/core/per_process.h"
#include "runtime/serving/named_data.h"
#include "runtime/serving/scheduler.h"
#include "runtime/serving/stream_state.h"

namespace kiln {

using serving::Scheduler;
using serving::StreamState;

/// Decides whether a call runs at once or waits in the queue. Everywhere, `stream` may be null.
class Runner::Impl {
 public:
  Impl(Package package, const RunnerOptions& options)
      : engine(std::make_shared<serving::Engine>(std::move(package), options)) {}

  std::vector<Datum> run(std::span<const Datum> inputs, const RunOptions& options,
                         const std::shared_ptr<StreamState>& stream) {
    if (stream ? must_wait_for(*stream) : engine->is_batching()) {
      if (!scheduler()->is_own_thread()) return run_in_queue(inputs, options, stream);
      fail("a done-callback cannot make a blocking request of its own runner; use run_async there");
    }
    const auto arrival = std::chrono::steady_clock::now();
    try {
      if (is_closed_) std::rethrow_exception(serving::closed_error());
      std::vector<Datum> outputs = engine->run_now(inputs, options, stream.get());
      engine->counters().add(nullptr, arrival);
      return outputs;
    } catch (...) {
      engine->counters().add(std::current_exception(), arrival);
      throw;
    }
  }

  void submit(std::vector<Datum> inputs, Completion done, RunOptions options,
              const std::shared_ptr<StreamState>& stream) {
    if (!done) fail("the completion is empty");
    const auto request = std::make_shared<serving::Request>();
    request->inputs = std::move(inputs);
    request->options = std::move(options);
    request->done = std::move(done);
    request->stream = stream;
    engine->prepare(*request);
    if (stream) ++stream->unfinished;
    try {
      if (is_closed_) std::rethrow_exception(serving::closed_error());
      scheduler()->submit(request);
    } catch (...) {
      if (stream) --stream->unfinished;
      engine->counters().add(std::current_exception(), request->arrival);
      throw;
    }
  }

  NamedData run(const NamedData& inputs, const RunOptions& options,
                const std::shared_ptr<StreamState>& stream) {
    return by_name(engine->package(), run(in_order(inputs, stream.get()), options, stream),
                   stream.get());
  }

  std::future<NamedData> run_async(const NamedData& inputs, RunOptions options,
                                   const std::shared_ptr<StreamState>& stream) {
    const auto promise = std::make_shared<std::promise<NamedData>>();
    std::future<NamedData> future = promise->get_future();
    std::vector<Datum> ordered;
    try {
      ordered = in_order(inputs, stream.get());
    } catch (const Error&) {
      promise->set_exception(std::current_exception());
      return future;
    }
    // The engine is what calls this, so it is alive.
    const auto done = [promise, stream, &package = engine->package()](std::vector<Datum> outputs,
                                                                      std::exception_ptr error) {
      if (error) return promise->set_exception(std::move(error));
      promise->set_value(by_name(package, std::move(outputs), stream.get()));
    };
    submit(std::move(ordered), done, std::move(options), stream);
    return future;
  }

  std::vector<Datum> in_order(const NamedData& inputs, const StreamState* stream) const {
    return serving::in_order(stream ? stream->inputs() : engine->inputs(), inputs);
  }

  void close(Pending pending) {
    is_closed_ = true;
    // A completion may destroy the runner while it closes.
    const auto kept = engine;
    scheduler()->close(pending);
    kept->release_memory();
  }

  /// A copy, since a completion may destroy the runner in the middle of a call on it.
  std::shared_ptr<Scheduler> scheduler() {
    return scheduler_.get([&] { return std::make_shared<Scheduler>(engine); });
  }

  const std::shared_ptr<serving::Engine> engine;

 private:
  /// A step follows the completion of the one before, unless a completion itself takes it.
  bool must_wait_for(const StreamState& stream) {
    return stream.unfinished > 0 || (stream.completing > 0 && !scheduler()->is_own_thread());
  }

  static NamedData by_name(const Package& package, std::vector<Datum> outputs,
                           const StreamState* stream) {
    NamedData named;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (stream && stream->kept_outputs()[i]) continue;
      named.emplace(package.outputs()[i].name, std::move(outputs[i]));
    }
    return named;
  }

  std::vector<Datum> run_in_queue(std::span<const Datum> inputs, const RunOptions& options,
                                  const std::shared_ptr<StreamState>& stream) {
    const auto promise = std::make_shared<std::promise<std::vector<Datum>>>();
    std::future<std::vector<Datum>> future = promise->get_future();
    const auto done = [promise](std::vector<Datum> outputs, std::exception_ptr error) {
      error ? promise->set_exception(std::move(error)) : promise->set_value(std::move(outputs));
    };
    std::stop_source stop;
    const std::stop_callback forward(options.stop, [&] { stop.request_stop(); });
    RunOptions stoppable = options;
    stoppable.stop = stop.get_token();
    submit({inputs.begin(), inputs.end()}, done, std::move(stoppable), stream);
    try {
      while (future.wait_for(kPollInterval) != std::future_status::ready) poll_interrupt();
    } catch (...) {
      // Until it ends, the request may be using the caller's memory.
      stop.request_stop();
      future.wait();
      throw;
    }
    return future.get();
  }

  PerProcess<std::shared_ptr<Scheduler>> scheduler_;
  /// The scheduler knows this too, but a forked child has a new one.
  std::atomic<bool> is_closed_ = false;
};

Runner::Runner(Package package, const RunnerOptions& options)
    : impl_(std::make_shared<Impl>(std::move(package), options)) {}

Runner::Runner(Runner&&) noexcept = default;

Runner& Runner::operator=(Runner&& other) noexcept {
  Runner replaced(std::move(other));
  impl_.swap(replaced.impl_);
  return *this;
}

Runner::~Runner() {
  if (impl_) close(Pending::kCancel);
}

NamedData Runner::run(const NamedData& inputs, const RunOptions& options) const {
  return impl_->run(inputs, options, nullptr);
}

std::future<NamedData> Runner::run_async(const NamedData& inputs, RunOptions options) const {
  return impl_->run_async(inputs, std::move(options), nullptr);
}

std::vector<Datum> Runner::run_in_order(std::span<const Datum> inputs,
                                        const RunOptions& options) const {
  return impl_->run(inputs, options, nullptr);
}

void Runner::run_in_order_async(std::vector<Datum> inputs, Completion done,
                                RunOptions options) const {
  impl_->submit(std::move(inputs), std::move(done), std::move(options), nullptr);
}

std::vector<Datum> Runner::order_inputs(const NamedData& inputs) const {
  return impl_->in_order(inputs, nullptr);
}

Stream Runner::stream(const std::map<std::string, std::string>& feedback,
                      const NamedData& state) const {
  return {impl_, std::make_shared<StreamState>(package(), inputs(), feedback, state)};
}

void Runner::save_checkpoint(const std::filesystem::path& file) const {
  write_blobs(file, impl_->engine->first_replica().checkpoint());
}

void Runner::close(Pending pending) const { impl_->close(pending); }

Statistics Runner::statistics() const {
  Statistics statistics = impl_->engine->counters().snapshot();
  statistics.waiting = impl_->scheduler()->waiting();
  return statistics;
}

const Package& Runner::package() const { return impl_->engine->package(); }
const std::vector<Anchor>& Runner::inputs() const { return impl_->engine->inputs(); }
std::vector<DeviceUsage> Runner::device_usage() const {
  return impl_->engine->first_replica().device_usage();
}

int Runner::threads() const { return impl_->engine->first_replica().threads(); }

Stream::Stream(std::shared_ptr<Runner::Impl> runner, std::shared_ptr<StreamState> state)
    : runner_(std::move(runner)), state_(std::move(state)) {}

NamedData Stream::run(const NamedData& inputs, const RunOptions& options) const {
  return runner_->run(inputs, options, state_);
}

std::future<NamedData> Stream::run_async(const NamedData& inputs, RunOptions options) const {
  return runner_->run_async(inputs, std::move(options), state_);
}

std::vector<Datum> Stream::run_in_order(std::span<const Datum> inputs,
                                        const RunOptions& options) const {
  return runner_->run(inputs, options, state_);
}

void Stream::run_in_order_async(std::vector<Datum> inputs, Completion done,
                                RunOptions options) const {
  runner_->submit(std::move(inputs), std::move(done), std::move(options), state_);
}

std::vector<Datum> Stream::order_inputs(const NamedData& inputs) const {
  return runner_->in_order(inputs, state_.get());
}

NamedData Stream::state() const { return state_->values(); }

}  // namespace kiln
