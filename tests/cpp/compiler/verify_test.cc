#include "compiler/driver/verify.h"

#include <gmock/gmock.h>

#include <utility>

#include "common/base/convert.h"
#include "compiler/backends/builtin.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/elementwise.h"

namespace kiln {
namespace {

using testing::HasSubstr;

/// y = -exp(|x|)
frontend::ImportedModel read_model() {
  auto graph = std::make_unique<Graph>();
  Value value = graph->add_input(Type{DType::kFloat32, {3}}, "x");
  for (const auto& [fn, name] :
       {std::pair{UnaryFn::kAbs, "size"}, std::pair{UnaryFn::kExp, "power"},
        std::pair{UnaryFn::kNeg, "y"}}) {
    value = unary(fn, value);
    value.set_name(name);
  }
  graph->set_outputs({value});
  return {std::move(graph), {"y"}};
}

/// Has a pass that replaces exp(x) with whatever it is told to.
class RewritingBackend : public Backend {
 public:
  explicit RewritingBackend(Value (*replace)(Value))
      : Backend(compiler_registry().at("reference")), replace_(replace) {}

  bool supports(const Node& /*node*/) const override { return true; }

  using Backend::edit;
  void edit(GraphPipeline& pipeline) const override {
    const Rule rule([this](Node& node) {
      return node.output_count() == 1 && node.output().name() == "power" &&
                     !std::exchange(done_, true)
                 ? Values{replace_(node.input(0))}
                 : Values{};
    });
    pipeline = {{"replace_exp", [rule](Graph& graph) { rewrite(graph, {rule}); }}};
  }

 private:
  Value (*replace_)(Value);
  mutable bool done_ = false;
};

Verification verify_with(Value (*replace)(Value), std::optional<double> tolerance = {}) {
  const NamedData inputs = {{"x", to_tensor(std::vector<float>{0, -2, 1})}};
  return verify_backend(read_model, RewritingBackend(replace), inputs, {.tolerance = tolerance});
}

TEST(Verify, AcceptsASoundRewrite) {
  const Verification result = verify_with([](Value x) { return 1 / exp(-x); });
  EXPECT_FALSE(result.difference);
  EXPECT_EQ(result.tensors_compared, 3);
  EXPECT_LT(result.largest_error, 1e-6);
}

TEST(Verify, NamesTheFirstWrongTensorAndItsWorstElement) {
  const Verification result = verify_with([](Value x) { return x + 1; });
  ASSERT_TRUE(result.difference);
  EXPECT_EQ(result.difference->tensor, "power");
  EXPECT_THAT(result.difference->description, HasSubstr("[1] is 3, and should be 7.389056"));
}

TEST(Verify, CatchesNan) {
  const Verification result = verify_with([](Value x) { return exp(x) * x / x; });
  ASSERT_TRUE(result.difference);
  EXPECT_THAT(result.difference->description, HasSubstr("nan, and should be 1 "));
}

TEST(Verify, ObeysTheTolerance) {
  const auto slightly_wrong = [](Value x) { return exp(x) * 1.002; };
  EXPECT_TRUE(verify_with(slightly_wrong).difference);
  EXPECT_FALSE(verify_with(slightly_wrong, 0.003).difference);
}

}  // namespace
}  // namespace kiln
