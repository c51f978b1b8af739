#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace kiln {

struct TraceOptions {
  /// An event for each instruction that runs.
  bool instructions = true;
  /// The events of `Trace::mark` and `Trace::span`, and of the model's trace nodes.
  bool user_events = true;
  /// Later ones are counted, and dropped.
  size_t max_events = 1'000'000;
};

/// Collects timed events from any number of threads. Copies share their events.
class Trace {
 public:
  using Clock = std::chrono::steady_clock;

  struct Event {
    enum class Phase : char { kSpan = 'X', kInstant = 'i', kBegin = 'B', kEnd = 'E' };

    std::string name;
    /// An instruction's kernel, or "user".
    std::string category;
    Phase phase = Phase::kSpan;
    Clock::time_point start;
    Clock::duration duration{};
    /// Empty for an event of the host's.
    std::string device;
    /// The system's number for the thread that ran it, or that had the device run it.
    int thread = 0;
    /// An index into `Package::layers()`, or -1.
    int layer = -1;
  };

  /// An event that lasts as long as this object.
  class Span;

  explicit Trace(const TraceOptions& options = {});

  void mark(std::string name) const;
  [[nodiscard]] Span span(std::string name) const;

  const TraceOptions& options() const;
  std::vector<Event> events() const;
  size_t dropped() const;
  void clear() const;

  /// In Chrome's trace format, which Perfetto opens. Each device is a process.
  std::string json() const;
  /// The file appears whole or not at all.
  void save(const std::filesystem::path& file) const;

 private:
  friend class Recorder;
  /// Each event's `thread` becomes the caller's.
  void add(std::vector<Event> events) const;

  struct Log;
  std::shared_ptr<Log> log_;
};

class Trace::Span {
 public:
  ~Span();
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  friend class Trace;
  Span(Trace trace, std::string name);

  Trace trace_;
  std::string name_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace kiln
