#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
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
  /// Gives each instruction's event its `details`. Finding them takes microseconds, which count in
  /// the time of an enclosing If or Loop.
  bool details = false;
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

    /// The rest is for instructions. This is ONNX's name for the operator that it came from.
    std::string op_type;
    /// How many Ifs and Loops it lies in. Their events come before its own, and include its time.
    int depth = 0;
    /// Equal for the events of one instruction of one `Package`, and for no others.
    uintptr_t instruction = 0;

    struct Details {
      /// Of its first output in this run, such as "float32[1, 7, 7, 512]".
      std::string type;
      /// Of a matmul, convolution, attention or recurrent layer done directly, and otherwise 0. A
      /// multiply-add counts as two.
      double operations = 0;
      /// Whether it ran on an untuned kernel.
      bool is_portable = false;
    };
    std::optional<Details> details;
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
