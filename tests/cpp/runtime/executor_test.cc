// Kernels here wait for each other, so a test can end only if the executor runs them at once.

#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <future>
#include <semaphore>

#include "runtime/core/loaded_package.h"

namespace kiln {
namespace {

using Hook = std::function<void(const std::string& device)>;

/// Calls a hook in place of each kernel.
class HookedDevice final : public Device {
 public:
  HookedDevice(std::string name, Hook hook) : name_(std::move(name)), hook_(std::move(hook)) {}

  Kernel prepare(const Instruction&, const Executable&) override {
    return [this](KernelCall&) { hook_(name_); };
  }
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return kiln::allocate(bytes); }
  void* upload(const Tensor&) override { return nullptr; }
  ThreadPool& threads() override { return pool_; }

 private:
  std::string name_;
  Hook hook_;
  ThreadPool pool_{1};
};

class Signal {
 public:
  void raise() { semaphore_.release(); }
  void await() { EXPECT_TRUE(semaphore_.try_acquire_for(std::chrono::seconds(20))); }

 private:
  std::counting_semaphore<> semaphore_{0};
};

Partition on(const std::string& device, int copy_of = -1) {
  return {.name = device, .device = device, .copy_of = copy_of, .placement = {.contexts = 1}};
}

/// Call `i` runs in partition `i`, and reads the value `reads[i]`. Value 0 is the input.
std::unique_ptr<LoadedPackage> load(std::vector<Partition> partitions, const Indices& reads,
                                    const Hook& hook) {
  PackageContents contents;
  contents.anchors = {{"x"}, {"y", Anchor::Direction::kOutput}};
  contents.programs = {{"main", Program::Role::kMain, {0}, {1}}};
  contents.partitions = std::move(partitions);
  Executable& executable = contents.executables.emplace_back();
  executable.slots = {{Slot::Home::kArgument}, {Slot::Home::kResult}};
  executable.buffers = {{.slot = 0}, {.slot = 1}};
  executable.routines = {{.arguments = {0},
                          .entry = {.buffers = {0, 1}},
                          .instructions = {{.inputs = {0}, .outputs = {1}}},
                          .results = {1}}};
  ExecutionPlan& plan =
      contents.plans.emplace_back(ExecutionPlan{.outputs = {static_cast<int>(reads.size())}});
  for (int i = 0; i < std::ssize(reads); ++i) plan.calls.push_back({0, i, {reads[i]}});
  return std::make_unique<LoadedPackage>(
      make_package(std::move(contents)), [&](const Partition& partition) {
        return std::make_shared<HookedDevice>(partition.device, hook);
      });
}

void run(const LoadedPackage& loaded) {
  loaded.run(0, std::vector<Datum>{Tensor(DType::kFloat32, {})});
}

void run_twice_at_once(const LoadedPackage& loaded) {
  auto other = std::async(std::launch::async, [&] { run(loaded); });
  run(loaded);
  other.get();
}

/// Each of the devices "a" and "b" waits until the other has begun.
struct Meeting {
  void operator()(const std::string& device) {
    (device == "a" ? a : b).raise();
    (device == "a" ? b : a).await();
  }
  Signal a;
  Signal b;
};

TEST(Executor, RunsIndependentPartitionsAtOnce) {
  Meeting meeting;
  run(*load({on("a"), on("b")}, {0, 0}, std::ref(meeting)));
}

TEST(Executor, PipelinesSuccessiveRequests) {
  Signal second_has_begun;
  std::atomic<int> begun = 0;
  std::atomic<int> ended = 0;
  run_twice_at_once(*load({on("a"), on("b")}, {0, 1}, [&](const std::string& device) {
    if (device == "a" && ++begun == 2) second_has_begun.raise();
    if (device == "b" && ++ended == 1) second_has_begun.await();
  }));
}

TEST(Executor, PicksTheIdleCopy) {
  Meeting meeting;
  const auto loaded = load({on("a"), on("b", 0)}, {0}, std::ref(meeting));
  run_twice_at_once(*loaded);
  for (const DeviceUsage& usage : loaded->device_usage()) EXPECT_EQ(usage.runs, 1);
}

TEST(Executor, RunsAsManyAtOnceAsThereAreContexts) {
  Partition twice = on("a");
  twice.placement.contexts = 2;
  Meeting meeting;
  std::atomic<int> begun = 0;
  const auto loaded = load({twice}, {0}, [&](auto&) { meeting(++begun == 1 ? "a" : "b"); });
  run_twice_at_once(*loaded);
  EXPECT_EQ(loaded->device_usage()[0].peak_bytes, 2 * 2 * sizeof(float));
}

TEST(Executor, AFailureStopsWhatFollowsAndSparesTheNextRequest) {
  std::atomic<int> tries = 0;
  const auto loaded = load({on("a"), on("b")}, {0, 1}, [&](const std::string& device) {
    if (device == "a" && ++tries == 1) fail("broken");
  });
  EXPECT_THROW(run(*loaded), Error);
  run(*loaded);
  EXPECT_EQ(loaded->device_usage()[1].runs, 1);
}

TEST(Executor, KeepsADeviceToItsCores) {
  Partition pinned = on("a");
  pinned.placement.cores = {sched_getcpu()};
  cpu_set_t cores;
  run(*load({pinned}, {0}, [&](auto&) { sched_getaffinity(0, sizeof cores, &cores); }));
  EXPECT_EQ(CPU_COUNT(&cores), 1);
  EXPECT_TRUE(CPU_ISSET(pinned.placement.cores[0], &cores));
  pinned.placement.cores = {CPU_SETSIZE - 1};
  EXPECT_THROW(load({pinned}, {0}, {}), Error);
}

}  // namespace
}  // namespace kiln
