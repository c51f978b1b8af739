#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/device_manager.h"
#include "kiln/package.h"
#include "kiln/trace.h"

namespace kiln {

/// Chooses some of a session's anchors.
class AnchorFilter {
 public:
  static AnchorFilter all();
  /// By name or by handle.
  static AnchorFilter by_name(std::string name);
  static AnchorFilter by_program(std::string name);
  static AnchorFilter by_flow(Program::Role role);
  /// Those that have no callback and no queue yet.
  static AnchorFilter unassigned();

  friend AnchorFilter operator&(AnchorFilter a, AnchorFilter b);
  friend AnchorFilter operator|(AnchorFilter a, AnchorFilter b);
  friend AnchorFilter operator~(AnchorFilter a);

 private:
  friend class Session;
  using Test = std::function<bool(const Package&, const Anchor&, bool is_assigned)>;
  explicit AnchorFilter(Test test) : test_(std::move(test)) {}

  Test test_;
};

/// Values on their way to or from one anchor. Any thread may use it, and copies share it.
class AnchorQueue {
 public:
  using Wait = std::chrono::nanoseconds;

  /// Returns false if the queue is closed, or still full after `wait`. A view must stay valid until
  /// the run that reads it has ended.
  bool push(Datum value, Wait wait = Wait::max()) const;
  /// Returns nothing if the queue is empty, and is closed or stays so for `wait`.
  std::optional<Datum> pop(Wait wait = Wait::max()) const;

  /// Nothing more can be pushed. What it holds can still be popped.
  void close() const;
  bool is_closed() const;
  const Anchor& anchor() const;

 private:
  friend class Session;
  AnchorQueue(const Anchor& anchor, int depth);

  struct State;
  std::shared_ptr<State> state_;
};

struct SessionOptions {
  /// That the package's host devices share. With 0, those of the leased host device, or else every
  /// core that the process may use.
  int threads = 0;
  /// The session holds it for as long as it lives.
  std::optional<DeviceLease> devices;
  std::optional<Trace> trace;
  /// As in `RunnerOptions`.
  std::vector<std::filesystem::path> plugins;
};

/// Runs any of a package's programs, with its anchors bound to callbacks or queues. Callbacks are
/// called by the thread that runs the program, and what they throw ends that run.
class Session {
 public:
  using InputCallback = std::function<Datum(const Anchor&)>;
  using OutputCallback = std::function<void(const Anchor&, Datum)>;

  /// Runs nothing, so the load program is the caller's to run.
  explicit Session(const Package& package, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  // Each of these four replaces what the chosen anchors had, and returns how many they are.

  int bind_inputs(const AnchorFilter& filter, const InputCallback& callback);
  int bind_outputs(const AnchorFilter& filter, const OutputCallback& callback);
  /// An output is dropped. An input takes the package's tensor or feed of its name, or else zeros,
  /// with 1 for each dynamic size.
  int bind_empty(const AnchorFilter& filter);
  /// Leaves them unassigned, as they are at first. A program then runs only if each is an input for
  /// which the package has a tensor or a feed.
  int skip(const AnchorFilter& filter);

  /// Each binds the anchor of this name or handle to a new queue.
  AnchorQueue input_queue(std::string_view name, int depth = 16);
  AnchorQueue output_queue(std::string_view name, int depth = 16);

  /// Returns false if a feed or a closed queue has run out, or if `stop` was called. With a role
  /// that no program has, it does nothing.
  bool run_flow(Program::Role role);
  bool run(std::string_view program);

  /// Ends the runs in progress, and closes every queue.
  void stop();

  const Package& package() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace kiln
