#include "runtime/devices/cuda/nvrtc.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <limits>
#include <map>

#include "common/op_defs/distance.h"
#include "common/op_defs/elementwise.h"
#include "common/op_defs/reduce.h"
#include "common/op_defs/shape.h"
#include "kernels/gpu/plan.h"

namespace kiln::gpu {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

/// By their text.
using Sources = std::map<std::string, Source>;

void add(std::string_view op, const Attributes& attributes, DType dtype, Sources& sources) {
  for (const Source& source : find_plan(op)->make(attributes, dtype).sources) {
    sources.emplace(source.text, source);
  }
}

template <class Op>
void add(const Op& op, DType dtype, Sources& sources) {
  add(Op::kName, to_attributes(op), dtype, sources);
}

/// Between them they use every function, in a chain so that none is optimized away.
std::vector<ElementwiseProgram> programs() {
  std::vector<ElementwiseProgram> all;
  const auto append = [&](auto fn, int b) {
    if (all.empty() || all.back().steps.size() == ElementwiseProgram::kMaxSteps) {
      all.push_back({.inputs = 2, .constants = {1}});
    }
    const int last = all.back().steps.empty() ? 0 : 2 + static_cast<int>(all.back().steps.size());
    all.back().steps.push_back({static_cast<uint8_t>(fn), last, b});
  };
  for (int fn = 0; fn <= static_cast<int>(BinaryFn::kLeakyRelu); ++fn) append(fn, 1 + fn % 2);
  for (int fn = 0; fn <= static_cast<int>(UnaryFn::kGeluTanh); ++fn) {
    if (UnaryFn(fn) != UnaryFn::kNot && UnaryFn(fn) != UnaryFn::kIsNan) {
      append(fn, ElementwiseProgram::Step::kNone);
    }
  }
  return all;
}

/// Every op as it is by default in both float types, and then each attribute or type that changes
/// a kernel's text.
Sources all_sources() {
  Sources sources;
  for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
    for (const PlanEntry& entry : plans()) add(entry.op, {}, dtype, sources);
    add(GpuConv{.is_direct = true}, dtype, sources);
    add(Distance{Metric::kL2}, dtype, sources);
    add(DistanceGrad{Metric::kL2}, dtype, sources);
  }
  add(Transpose{{1, 0}}, DType::kFloat32, sources);
  for (const DType dtype : {DType::kBool, DType::kInt8, DType::kUint32, DType::kInt64}) {
    add(Reduce{}, dtype, sources);
  }
  add("arg_extreme", {}, DType::kInt64, sources);
  add("cumulative", {}, DType::kInt64, sources);
  add(GpuBlockMatMul{{.rounds_input = true}}, DType::kFloat32, sources);
  for (const ElementwiseProgram& program : programs()) {
    add(GpuElementwise{program}, DType::kFloat32, sources);
  }
  const ElementwiseProgram scaled{1, {2}, {{static_cast<uint8_t>(BinaryFn::kMul), 0, 1}}};
  add(GpuMatMul{.epilogue = {.post = scaled}}, DType::kFloat32, sources);
  return sources;
}

class InstalledNvrtc : public testing::Test {
 protected:
  void SetUp() override {
    if (installed_nvrtcs().empty()) GTEST_SKIP() << "NVRTC is missing";
  }
};

std::string compile_cuda(const Source& source, int capability) {
  const CudaTarget target{capability, std::numeric_limits<int>::max()};
  const Nvrtc& nvrtc = *nvrtcs_for(target).front();
  return nvrtc.compile(source.entry, print(source, Dialect::kCuda, source.threads),
                       *nvrtc.architecture_for(target));
}

void compile_all(int capability) {
  for (const auto& [text, source] : all_sources()) {
    EXPECT_THAT(compile_cuda(source, capability),
                AllOf(StartsWith("\177ELF"), HasSubstr(source.entry)));
  }
}

TEST_F(InstalledNvrtc, CompilesEveryKernelForSm80AndSm90) {
  std::future<void> other = std::async(std::launch::async, compile_all, 80);
  compile_all(90);
  other.get();
}

TEST_F(InstalledNvrtc, GivesPtxForAGpuThatItDoesNotKnow) {
  const Source source = find_plan(Expand::kName)->make({}, DType::kFloat32).sources.at(0);
  EXPECT_THAT(compile_cuda(source, 990), HasSubstr(".entry " + source.entry));
}

TEST_F(InstalledNvrtc, AFailedBuildNamesTheKernelAndGivesTheLog) {
  const Source source("broken", {"KERNEL(broken)() { undeclared(); }"});
  EXPECT_THAT([&] { compile_cuda(source, 80); },
              ThrowsMessage<Error>(AllOf(HasSubstr("kiln_broken"), HasSubstr("undeclared"))));
}

TEST(CudaArchitecture, IsTheBestThatTheDriverLoads) {
  using Choice = CudaArchitecture;
  const std::vector<int> known = {75, 80, 86, 90};
  EXPECT_EQ(choose_architecture(12080, known, {86, 12020}), (Choice{86, true}));
  EXPECT_EQ(choose_architecture(12080, known, {89, 13000}), (Choice{86, true}));
  EXPECT_EQ(choose_architecture(12040, known, {120, 12080}), (Choice{90, false}));
  EXPECT_EQ(choose_architecture(12090, known, {120, 12080}), std::nullopt);
  EXPECT_EQ(choose_architecture(13000, known, {86, 12080}), std::nullopt);
  EXPECT_EQ(choose_architecture(13000, known, {70, 13000}), std::nullopt);
}

TEST(GpuPrograms, MalformedOnesAreNeverPrinted) {
  for (const ElementwiseProgram& program :
       std::vector<ElementwiseProgram>{{0},
                                       {9},
                                       {1, {}, {{0, 1}}},
                                       {1, {}, {{200, 0}}},
                                       {1, {}, {{0, 0, 5}}},
                                       {1, std::vector<float>(33)}}) {
    Sources sources;
    EXPECT_THAT([&] { add(GpuElementwise{program}, DType::kFloat32, sources); },
                ThrowsMessage<Error>(HasSubstr("malformed")));
  }
}

}  // namespace
}  // namespace kiln::gpu
