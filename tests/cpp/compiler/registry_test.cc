// A backend that exists only here is added through a registry, with no change to Kiln.

#include "common/registry/registry.h"

#include <gmock/gmock.h>

#include <atomic>

#include "common/base/convert.h"
#include "common/base/memory.h"
#include "compiler/backends/builtin.h"
#include "compiler/driver/partitioned.h"
#include "compiler/lower/backend.h"
#include "compiler/ops/elementwise.h"
#include "compiler/partition/config.h"
#include "compiler/passes/fold.h"
#include "kiln/runner.h"
#include "runtime/core/loaded_package.h"

namespace kiln {
namespace {

std::atomic<int> toy_runs = 0;

/// It can only negate.
class ToyBackend final : public Backend {
 public:
  using Backend::Backend;

  bool supports(const Node& node) const override {
    const auto* op = node.op().as<Unary>();
    return op && op->fn == UnaryFn::kNeg;
  }
};

class ToyDevice final : public Device {
 public:
  Kernel prepare(const Instruction& /*instruction*/, const Executable& /*executable*/) override {
    return [](KernelCall& call) {
      const TensorView x = call.input(0);
      std::transform(x.as<float>(), x.as<float>() + x.size, call.output(0).as<float>(),
                     std::negate());
      ++toy_runs;
    };
  }
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return kiln::allocate(bytes); }
  void* upload(const Tensor& constant) override { return const_cast<void*>(constant.data()); }
  ThreadPool& threads() override { return pool_; }

 private:
  ThreadPool pool_{1};
};

Registry with_toy() {
  Registry registry = compiler_registry();
  registry.backends.push_back(
      {.name = "toy",
       .hardware = "toy",
       .open_device = [](const Placement&, int) { return std::make_shared<ToyDevice>(); },
       .make_backend = [](const BackendEntry& entry,
                          LargerWeights) { return std::make_shared<ToyBackend>(entry); }});
  return registry;
}

/// sqrt(13 - |x|), with a negation.
frontend::ImportedModel model_with_a_negation() {
  auto graph = std::make_unique<Graph>(fold_small);
  const Value x = graph->add_input({DType::kFloat32, {3}}, "x");
  graph->set_outputs({unary(UnaryFn::kSqrt, -unary(UnaryFn::kAbs, x) + 13)});
  return {std::move(graph), {"y"}};
}

void expect_a_toy_partition(const CompileOptions& options, const Registry& registry) {
  const Package package =
      make_package(compile_for_devices(model_with_a_negation(), options, registry));
  std::vector<std::string> backends;
  for (const Partition& partition : package.partitions()) backends.push_back(partition.backend);
  EXPECT_THAT(backends, testing::ElementsAre("cpu", "toy", "cpu"));

  toy_runs = 0;
  const LoadedPackage loaded(package, registry, 1);
  const std::vector<Datum> inputs = {to_tensor<float>({-4, 9, 12})};
  EXPECT_THAT(to_vector<float>(loaded.run(0, inputs).at(0).tensor()),
              testing::ElementsAre(3, 2, 1));
  EXPECT_EQ(toy_runs, 1);

  EXPECT_THAT([&] { Runner{package}; },
              testing::ThrowsMessage<Error>(testing::HasSubstr("needs the backend 'toy'")));
}

TEST(Registry, TheHostRunsWhatANewBackendLacks) {
  expect_a_toy_partition({.backend = "toy"}, with_toy());
}

TEST(Registry, ADeviceFileMayNameANewBackend) {
  constexpr std::string_view kFile = R"(
flow: support
devices:
  - {name: first, backendName: Toy}
  - {name: second, backendName: CPU}
)";
  EXPECT_THROW(DeviceFile::parse(kFile), Error);
  const Registry registry = with_toy();
  CompileOptions options;
  options.devices = partition::parse_device_file(kFile, "", registry);
  expect_a_toy_partition(options, registry);
}

}  // namespace
}  // namespace kiln
