// Drives sessions through queues from several threads, with bad inputs and callbacks that throw.

#include <atomic>
#include <thread>

#include "kiln/error.h"
#include "kiln/session.h"
#include "stress.h"

namespace kiln {
namespace {

constexpr int kSessions = 20;
constexpr int kInputsPerSession = 500;

struct CallbackFailure : std::exception {};

struct Counts {
  std::atomic<int> pushed = 0;
  std::atomic<int> completed = 0;
  std::atomic<int> failed = 0;
  std::atomic<int> thrown = 0;
};

/// Every 13th is out of range.
Tensor make_ids(int number) {
  Tensor ids(DType::kInt64, {1, 1});
  ids.elements<int64_t>()[0] = number % 13 == 0 ? kIds : number % kIds;
  return ids;
}

void run_until_done(Session& session, Counts& counts) {
  for (bool goes_on = true; goes_on;) {
    try {
      goes_on = session.run_flow(Program::Role::kMain);
      counts.completed += goes_on;
    } catch (const Error&) {
      ++counts.failed;
    } catch (const CallbackFailure&) {
      ++counts.thrown;
    }
  }
}

void play(const Package& package, bool is_stopped, Counts& counts) {
  Session session(package, {.threads = 1});
  const AnchorQueue ids = session.input_queue("ids", 4);
  const AnchorQueue values = session.output_queue("values", 4);
  session.bind_empty(AnchorFilter::by_name("carry"));
  std::atomic<int> calls = 0;
  session.bind_outputs(AnchorFilter::by_name("next"), [&](const Anchor&, const Datum&) {
    if (++calls % 10 == 0) throw CallbackFailure();
  });
  session.run_flow(Program::Role::kLoad);

  const std::jthread consumer([&] {
    while (const std::optional<Datum> output = values.pop()) {
      const std::span<const float> row = output->tensor().elements<float>();
      require(row.size() == kWidth && row.back() == row[0] + kWidth - 1, "a row of the table");
    }
  });
  std::jthread first([&] { run_until_done(session, counts); });
  std::jthread second([&] { run_until_done(session, counts); });
  for (int i = 0; i < kInputsPerSession; ++i) counts.pushed += ids.push(make_ids(i));
  is_stopped ? session.stop() : ids.close();
  first.join();
  second.join();
  values.close();
}

}  // namespace

void stress_sessions(const std::filesystem::path& folder) {
  const Package package = Package::load(folder / "dynamic.kiln");
  int runs = 0;
  for (int number = 0; number < kSessions; ++number) {
    Counts counts;
    const bool is_stopped = number % 2 == 0;
    play(package, is_stopped, counts);
    const int ended = counts.completed + counts.failed + counts.thrown;
    require(is_stopped ? ended <= counts.pushed : ended == counts.pushed, "one run for each input");
    require(counts.failed > 0 && counts.thrown > 0, "each kind of failure to occur");
    runs += ended;
  }
  fmt::print("{} runs of sessions\n", runs);
}

}  // namespace kiln
