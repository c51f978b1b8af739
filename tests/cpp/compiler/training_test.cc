#include <gtest/gtest.h>

#include "common/base/convert.h"
#include "compiler/driver/differentiate.h"
#include "compiler/driver/partitioned.h"
#include "compiler/ops/elementwise.h"
#include "runtime/core/loaded_package.h"

namespace kiln {
namespace {

/// y = x * w, for any number of x and one weight, which starts at 3.
frontend::ImportedModel scaling_model() {
  frontend::ImportedModel model{std::make_unique<Graph>(), {"y"}};
  Graph& graph = *model.graph;
  const Dim count = graph.facts().new_symbol("n", "the length of x", {});
  const Value x = graph.add_input({DType::kFloat32, {count}}, "x", {{count}});
  graph.set_outputs({x * graph.add_input({DType::kFloat32, {1}}, "w")});
  model.weights = {{"w", to_tensor<float>({3}), true}};
  return model;
}

TEST(Training, RefusesOutputMemoryBeforeItTakesAStep) {
  CompileOptions options;
  options.training = Training{.loss = "y", .weights = {"w"}, .optimizer = SGD{0.5}};
  frontend::ImportedModel model = scaling_model();
  differentiate(model, options);
  const Package package = make_package(compile_for_devices(model, options));
  const LoadedPackage loaded(package, compiler_registry(), 1);
  loaded.load_weights({});
  const int main = contents_of(package).main_program();
  const std::vector<Datum> inputs = {to_tensor<float>({1, 1})};
  const auto step = [&] { return to_vector<float>(loaded.run(main, inputs)[0].tensor()); };

  const std::vector<Datum> too_short = {to_tensor<float>({0})};
  EXPECT_THROW(loaded.run(main, inputs, {.outputs = too_short}), Error);
  EXPECT_EQ(step(), std::vector<float>({3, 3}));
  EXPECT_EQ(step(), std::vector<float>({2, 2}));
}

}  // namespace
}  // namespace kiln
