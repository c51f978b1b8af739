// Sends 100,000 mixed requests to runners that are shut down in mid-flight. Each request must end
// exactly once, with its own answer or with an error that it deserves. make_packages.py has the
// model.

#include <fmt/format.h>

#include <atomic>
#include <deque>
#include <random>
#include <thread>
#include <utility>

#include "kiln/runner.h"
#include "stress.h"

namespace kiln {
namespace {

using std::chrono::microseconds;

constexpr int kRounds = 50;
constexpr int kClients = 4;
constexpr int kRequestsPerClient = 500;
constexpr int kFixedRows = 4;

enum Outcome { kCompleted, kFailed, kRefused, kExpired, kCancelled, kOutcomes };
enum class Fault { kNone, kIndex, kType, kRank };
enum class Shutdown { kFinish, kCancel, kFromCompletion, kDestroy };

/// What the clients of one runner share.
struct Round {
  bool is_fixed = false;
  bool is_partitioned = false;  ///< Then its device file says how many requests run at once.
  bool is_batching = false;
  Shutdown shutdown = Shutdown::kFinish;
  std::optional<Runner> runner;
  std::atomic<bool> is_closing = false;
  std::array<std::atomic<uint64_t>, kOutcomes> counts{};
  std::atomic<uint64_t> thrown = 0;
};

/// One request, and the memory that its views refer to.
struct Case {
  int64_t rows = 0;
  int64_t length = 0;
  std::vector<int64_t> ids;
  std::vector<float> carry;
  std::vector<float> own_output;
  Fault fault = Fault::kNone;
  bool has_deadline = false;
  bool may_be_stopped = false;
  /// For a stream's request: how many steps the stream has completed.
  std::atomic<int>* steps = nullptr;
  std::stop_source stop;
  std::future<NamedData> future;
  std::atomic<int> endings = 0;

  std::vector<Datum> inputs() const {
    const DType dtype = fault == Fault::kType ? DType::kFloat64 : DType::kInt64;
    const Tensor::Shape shape =
        fault == Fault::kRank ? Tensor::Shape{rows * length} : Tensor::Shape{rows, length};
    return {Tensor::view(dtype, shape, ids.data()),
            steps ? Datum() : Tensor::view(DType::kFloat32, {rows, 1, 1}, carry.data())};
  }

  void check_answer(const Tensor& values) {
    require(fault == Fault::kNone, "a bad request to fail");
    require(values.shape() == Tensor::Shape{rows, length, kWidth}, "the request's own shape");
    require(own_output.empty() || values.data() == own_output.data(), "the caller's memory");
    if (steps) carry.assign(rows, static_cast<float>((*steps)++));
    const float* value = values.elements<float>().data();
    for (int64_t i = 0; i < rows * length; ++i) {
      const float first = static_cast<float>(kWidth * ids[i]) + carry[i / length];
      require(value[i * kWidth] == first && value[i * kWidth + kWidth - 1] == first + kWidth - 1,
              "the request's own answer");
    }
  }

  Outcome check_error(const std::exception_ptr& error, const Round& round) const {
    try {
      std::rethrow_exception(error);
    } catch (const QueueFull&) {
      return kRefused;
    } catch (const DeadlineExceeded&) {
      require(has_deadline, "only a request with a deadline to expire");
      return kExpired;
    } catch (const Cancelled&) {
      require(may_be_stopped || round.is_closing, "a cancellation to have a cause");
      return kCancelled;
    } catch (const Error&) {
      require(fault != Fault::kNone, "a bad request not to harm a good one");
      return kFailed;
    }
  }

  void end(Round& round, const Datum* values, const std::exception_ptr& error) {
    if (!error) check_answer(values->tensor());
    ++round.counts[error ? check_error(error, round) : kCompleted];
    // Whatever reads the inputs from now on is AddressSanitizer's to find.
    std::vector<int64_t>().swap(ids);
    std::vector<float>().swap(own_output);
    require(++endings == 1, "each request to end once");
  }
};

class Client {
 public:
  Client(Round& round, int index, unsigned seed)
      : round_(round),
        index_(index),
        random_(seed),
        stream_(round.runner->stream(
            {{"next", "carry"}},
            {{"carry", Tensor::view(DType::kFloat32, {kFixedRows, 1, 1},
                                    std::array<float, kFixedRows>{}.data())}})) {}

  void send_all() {
    for (int i = 0; i < kRequestsPerClient; ++i) {
      if (index_ == 0 && i == kRequestsPerClient - 20) shut_down();
      send(cases_.emplace_back());
      if (Case& earlier = cases_[i - pick(std::min(i + 1, 8))]; earlier.may_be_stopped) {
        earlier.stop.request_stop();
      }
    }
  }

  /// Call once the runner is closed.
  void collect() {
    for (Case& request : cases_) {
      if (request.future.valid()) {
        require(request.future.wait_for(microseconds(0)) == std::future_status::ready,
                "each future to be ready");
        settle(request, [&] { return request.future.get().at("values"); });
      }
      require(request.endings == 1, "no request to be lost");
    }
  }

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return pick(count) == 0; }

  RunOptions make_up(Case& request, bool is_streamed) {
    const bool has_any_rows = !is_streamed && (round_.is_batching || !round_.is_fixed);
    request.rows = !has_any_rows ? kFixedRows : one_in(10) ? 1 + pick(20) : 1;
    // The long ones bring in the thread pool.
    request.length = one_in(500) ? 4096 : 6 + pick(3);
    for (int64_t i = 0; i < request.rows * request.length; ++i) request.ids.push_back(pick(kIds));
    for (int64_t i = 0; i < request.rows; ++i)
      request.carry.push_back(static_cast<float>(pick(99)));
    if (one_in(16)) request.fault = static_cast<Fault>(1 + pick(3));
    if (request.fault == Fault::kIndex) request.ids.back() = kIds;
    if (is_streamed) request.steps = &steps_;

    RunOptions options;
    if ((request.has_deadline = one_in(12))) {
      options.deadline = std::chrono::steady_clock::now() + microseconds(pick(4000));
    }
    if ((request.may_be_stopped = one_in(8))) options.stop = request.stop.get_token();
    if (one_in(8)) {
      request.own_output.resize(request.ids.size() * kWidth);
      options.outputs["values"] = Tensor::view(
          DType::kFloat32, {request.rows, request.length, kWidth}, request.own_output.data());
    }
    return options;
  }

  template <class Get>
  void settle(Case& request, const Get& get) {
    Datum values;
    std::exception_ptr error;
    try {
      values = get();
    } catch (const Error&) {
      error = std::current_exception();
    }
    request.end(round_, &values, error);
  }

  Completion completion(Case& request, bool closes) {
    return [&request, &round = round_, closes, throws = one_in(10)](
               const std::vector<Datum>& outputs, const std::exception_ptr& error) {
      request.end(round, outputs.data(), error);
      if (closes) round.runner->close(Runner::Pending::kCancel);
      if (!throws) return;
      ++round.thrown;
      throw std::runtime_error("a completion throws");
    };
  }

  void send(Case& request) {
    const Runner& runner = *round_.runner;
    const bool is_streamed = one_in(8);
    const RunOptions options = make_up(request, is_streamed);
    const std::vector<Datum> inputs = request.inputs();
    const bool closes = std::exchange(closes_next_, false);
    try {
      if (!closes && one_in(6)) {
        settle(request, [&] {
          return (is_streamed ? stream_.run_in_order(inputs, options)
                              : runner.run_in_order(inputs, options))[0];
        });
      } else if (is_streamed) {
        stream_.run_in_order_async(inputs, completion(request, closes), options);
      } else if (closes || one_in(2)) {
        runner.run_in_order_async(inputs, completion(request, closes), options);
      } else {
        request.future = runner.run_async({{"ids", inputs[0]}, {"carry", inputs[1]}}, options);
      }
    } catch (const Error&) {
      request.end(round_, nullptr, std::current_exception());
    }
  }

  void shut_down() {
    if (round_.shutdown == Shutdown::kDestroy) return;
    round_.is_closing = true;
    closes_next_ = round_.shutdown == Shutdown::kFromCompletion;
    if (closes_next_) return;
    round_.runner->close(round_.shutdown == Shutdown::kFinish ? Runner::Pending::kFinish
                                                              : Runner::Pending::kCancel);
  }

  Round& round_;
  int index_;
  std::minstd_rand random_;
  Stream stream_;
  std::atomic<int> steps_ = 0;
  bool closes_next_ = false;
  std::deque<Case> cases_;
};

RunnerOptions options_for(int number, const Round& round) {
  RunnerOptions options{.threads = 1 + number % 2,
                        .replicas = round.is_partitioned ? 1 : 1 + number % 3,
                        .queue_size = number % 7 == 0 ? 6 : 256};
  if (round.is_batching) {
    options.batching = Batching{
        .axis = 0, .max_size = round.is_fixed ? 0 : 8, .timeout = microseconds(number % 11 * 50)};
    if (number % 2 == 0) options.batching->padding = {{"ids", 0}};
  }
  return options;
}

void check_statistics(const Statistics& statistics, const Round& round) {
  const auto& counts = round.counts;
  require(statistics.completed == counts[kCompleted] && statistics.failed == counts[kFailed] &&
              statistics.refused == counts[kRefused] && statistics.expired == counts[kExpired] &&
              statistics.cancelled == counts[kCancelled] &&
              statistics.callback_errors == round.thrown && statistics.waiting == 0,
          "the runner's counts to be the clients'");
}

void play(int number, Round& round, const Package& package) {
  round.runner.emplace(package, options_for(number, round));
  std::deque<Client> clients;
  for (int i = 0; i < kClients; ++i) clients.emplace_back(round, i, 1 + number * kClients + i);
  {
    std::vector<std::jthread> threads;
    for (Client& client : clients) threads.emplace_back([&client] { client.send_all(); });
  }
  round.is_closing = true;
  if (round.shutdown == Shutdown::kDestroy) {
    round.runner.reset();
  } else {
    round.runner->close();
  }
  for (Client& client : clients) client.collect();
  if (round.runner) check_statistics(round.runner->statistics(), round);
}

void stress_runners(const std::filesystem::path& folder) {
  const Package dynamic = Package::load(folder / "dynamic.kiln");
  const Package fixed = Package::load(folder / "fixed.kiln");
  const Package partitioned = Package::load(folder / "partitioned.kiln");
  std::array<uint64_t, kOutcomes> totals{};
  uint64_t thrown = 0;
  for (int number = 0; number < kRounds; ++number) {
    Round round{.is_fixed = number % 5 == 4,
                .is_partitioned = number % 5 == 2,
                .is_batching = number % 9 % 4 != 0,
                .shutdown = static_cast<Shutdown>(number / 2 % 4)};
    play(number, round, round.is_fixed ? fixed : round.is_partitioned ? partitioned : dynamic);
    for (int i = 0; i < kOutcomes; ++i) totals[i] += round.counts[i];
    thrown += round.thrown;
  }
  fmt::print(
      "{} requests: {} completed, {} failed, {} refused, {} expired, {} cancelled; "
      "{} completions threw\n",
      kRounds * kClients * kRequestsPerClient, totals[kCompleted], totals[kFailed],
      totals[kRefused], totals[kExpired], totals[kCancelled], thrown);
  for (const uint64_t total : totals) require(total > 0, "each outcome to occur");
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  kiln::require(argc == 2, "the folder that make_packages.py wrote");
  kiln::stress_runners(argv[1]);
  kiln::stress_sessions(argv[1]);
  kiln::stress_generators(argv[1]);
}
