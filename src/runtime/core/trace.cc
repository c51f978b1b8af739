#include "kiln/trace.h"

#include <unistd.h>

#include <sys/syscall.h>
#include <mutex>

#include "common/base/atomic_file.h"

namespace kiln {

struct Trace::Log {
  explicit Log(const TraceOptions& options) : options(options) {}

  const TraceOptions options;
  std::mutex mutex;
  std::vector<Event> events;
  size_t dropped = 0;
};

Trace::Trace(const TraceOptions& options) : log_(std::make_shared<Log>(options)) {}

void Trace::mark(std::string name) const {
  if (options().user_events) add({{std::move(name), "user", Event::Phase::kInstant, Clock::now()}});
}

Trace::Span Trace::span(std::string name) const { return {*this, std::move(name)}; }

void Trace::add(std::vector<Event> events) const {
  const auto thread = static_cast<int>(syscall(SYS_gettid));
  const std::scoped_lock lock(log_->mutex);
  for (Event& event : events) {
    event.thread = thread;
    if (log_->events.size() < options().max_events) {
      log_->events.push_back(std::move(event));
    } else {
      ++log_->dropped;
    }
  }
}

const TraceOptions& Trace::options() const { return log_->options; }

std::vector<Trace::Event> Trace::events() const {
  const std::scoped_lock lock(log_->mutex);
  return log_->events;
}

size_t Trace::dropped() const {
  const std::scoped_lock lock(log_->mutex);
  return log_->dropped;
}

void Trace::clear() const {
  const std::scoped_lock lock(log_->mutex);
  log_->events.clear();
  log_->dropped = 0;
}

void Trace::save(const std::filesystem::path& file) const {
  const std::string text = json();
  AtomicFile draft(file);
  draft.write(text);
  draft.commit();
}

Trace::Span::Span(Trace trace, std::string name)
    : trace_(std::move(trace)), name_(std::move(name)) {}

Trace::Span::~Span() {
  if (!trace_.options().user_events) return;
  trace_.add({{std::move(name_), "user", Event::Phase::kSpan, start_, Clock::now() - start_}});
}

}  // namespace kiln
