#include <benchmark/benchmark.h>

#include "product_workloads.h"

namespace kiln::cpu {
namespace {

void time_workload(benchmark::State& state, const Workload& workload) {
  ThreadPool pool(static_cast<int>(state.range(0)));
  Workspace workspace(pool);
  const Workload::Run run = workload.prepare();
  const auto run_once = [&] {
    run(workspace);
    workspace.release_scratch();
  };
  run_once();
  for (auto _ : state) run_once();
  state.counters["FLOP"] = {workload.flops, benchmark::Counter::kIsIterationInvariantRate};
}

// Registers as the BENCHMARK macro does, but with a name for each layer.
[[maybe_unused]] const bool kRegistered = [] {
  for (const Workload& workload : product_workloads()) {
    benchmark::RegisterBenchmark(workload.name.c_str(), time_workload, workload)
        ->ArgName("threads")
        ->DenseRange(1, 2)
        ->Unit(benchmark::kMicrosecond)
        ->UseRealTime();
  }
  return true;
}();

}  // namespace
}  // namespace kiln::cpu
