#include "run/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <numeric>
#include <utility>

#include "commands.h"
#include "compile/model.h"
#include "support/inputs.h"
#include "support/json.h"
#include "support/partition.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr size_t kMinRuns = 3;
constexpr size_t kMaxRuns = 1'000'000;
constexpr size_t kMaxTracedRuns = 25;

struct BenchArguments {
  ModelArguments model;
  InputArguments inputs;
  double seconds = 1;
  /// If not 0, replaces `seconds`.
  int runs = 0;
  bool json = false;
};

/// By the nearest rank.
double percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

/// The time of each run: `runs` of them, or if that is 0, as many as fill `seconds`.
std::vector<double> time_runs(const Runner& runner, std::span<const Datum> inputs, size_t runs,
                              double seconds) {
  std::vector<double> times;
  double total = 0;
  while (runs ? times.size() < runs
              : times.size() < kMinRuns || (total < seconds && times.size() < kMaxRuns)) {
    const Clock::time_point start = Clock::now();
    runner.run_in_order(inputs);
    total += times.emplace_back(Seconds(Clock::now() - start).count());
  }
  return times;
}

Benchmark::Latency summarize(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return {.min = times.front(),
          .p50 = percentile(times, 50),
          .p90 = percentile(times, 90),
          .p99 = percentile(times, 99),
          .max = times.back(),
          .mean = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size())};
}

/// `getrusage` would also count the process that started this one.
uint64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  uint64_t kibibytes = 0;
  while (status >> word) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

Benchmark measure(const Runner& runner, const NamedData& inputs, const BenchArguments& arguments) {
  Benchmark result{.inputs = runner.order_inputs(inputs), .threads = runner.threads()};
  const size_t warm_up_runs = arguments.runs ? 1 : 0;
  time_runs(runner, result.inputs, warm_up_runs, arguments.seconds / 10);
  std::vector<double> times = time_runs(runner, result.inputs, arguments.runs, arguments.seconds);
  result.runs = times.size();
  result.latency = summarize(std::move(times));
  result.peak_resident_bytes = peak_resident_bytes();
  result.devices = runner.device_usage();
  // These are runs of their own, so that reading the clock for each layer adds to no latency.
  result.layers = time_layers(
      runner.package(), {.threads = runner.threads(), .plugins = arguments.model.options.plugins},
      result.inputs, std::min(result.runs, kMaxTracedRuns));
  for (const Partition& partition : runner.package().partitions()) {
    result.planned_bytes += partition.memory_bytes;
  }
  return result;
}

void print_summary(const Package& package, const Benchmark& result) {
  std::vector<Row> rows;
  for (size_t i = 0; i < result.inputs.size(); ++i) {
    rows.push_back({"Input", package.inputs()[i].name + ": " + type_text(result.inputs[i])});
  }
  const Benchmark::Latency& latency = result.latency;
  rows.push_back({"Runs", std::to_string(result.runs)});
  rows.push_back({"Threads", std::to_string(result.threads)});
  rows.push_back(
      {"Latency", fmt::format("min {}, p50 {}, p90 {}, p99 {}, max {}", duration_text(latency.min),
                              duration_text(latency.p50), duration_text(latency.p90),
                              duration_text(latency.p99), duration_text(latency.max))});
  rows.push_back({"Throughput", fmt::format("{:.1f} runs/s", 1 / latency.mean)});
  rows.push_back(
      {"Memory", fmt::format("{} planned, {} resident at peak", bytes_text(result.planned_bytes),
                             bytes_text(result.peak_resident_bytes))});
  print_table("<~", std::move(rows));
}

void bench_command(BenchArguments& arguments) {
  ModelArguments& model = arguments.model;
  // It is too late to fix a package's sizes, so --dim gives the sizes to feed it.
  std::map<std::string, int64_t> dims;
  if (is_package(model)) dims.swap(model.options.dims), model.given.erase("--dim");

  const Package package = open_model(model);
  const NamedData inputs = generate_inputs(package, read_inputs(arguments.inputs, package), dims);
  const Runner runner(
      package, {.threads = arguments.inputs.threads, .plugins = arguments.model.options.plugins});
  const Benchmark result = measure(runner, inputs, arguments);
  if (arguments.json) {
    fmt::print("{}", benchmark_json(package, result));
  } else {
    print_layer_times(result.layers);
    fmt::print("\n");
    if (!result.devices.empty()) {
      print_device_usage(package, result.devices);
      fmt::print("\n");
    }
    print_summary(package, result);
  }
}

}  // namespace

void add_bench_command(const Command& program) {
  const auto arguments = std::make_shared<BenchArguments>();
  const Command command =
      program.subcommand("bench", "Measure latency, memory and each layer's time");
  add_model_options(command, Takes::kOnnxOrPackage, arguments->model);
  add_input_options(command, arguments->inputs);
  const Option seconds = command.option(
      "--seconds", "X", "How long to measure (default: 1)",
      [arguments](const std::string& text) { arguments->seconds = parse_number(text, 0, 86400); });
  command.option("--runs", "N", "How many runs to measure", into(arguments->runs, 1, 100'000'000))
      .excludes(seconds);
  command.flag("--json", "Print JSON", sets(arguments->json));
  command.examples({"bench model.kiln --dim batch=8"});
  command.on_run([arguments] { bench_command(*arguments); });
}

}  // namespace kiln::tool
