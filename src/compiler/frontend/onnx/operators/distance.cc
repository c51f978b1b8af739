#include "compiler/ops/distance.h"

#include "compiler/frontend/onnx/node_context.h"

namespace kiln::frontend::onnx {
namespace {

constexpr std::string_view kGraphcoreDomain = "ai.graphcore";

template <Metric metric>
Values import_distance(const NodeContext& node) {
  return {distance(metric, node.input(0), node.input(1))};
}

template <Metric metric>
Values import_distance_grad(const NodeContext& node) {
  return distance_grad(metric, node.input(0), node.input(1), node.input(2),
                       metric == Metric::kL2 ? node.input(3) : Value());
}

Values import_cdist(const NodeContext& node) {
  const auto metric = node.get_choice<Metric>("metric", "sqeuclidean",
                                              {{"sqeuclidean", Metric::kSquaredL2},
                                               {"euclidean", Metric::kL2},
                                               {"cityblock", Metric::kL1}});
  return {distance(metric, node.input(0), node.input(1))};
}

}  // namespace

Operators distance_operators() {
  return {
      {"CDist", 1, import_cdist, kMicrosoftDomain},
      {"L1Distance", 1, import_distance<Metric::kL1>, kGraphcoreDomain},
      {"L1DistanceGrad", 1, import_distance_grad<Metric::kL1>, kGraphcoreDomain},
      {"L2Distance", 1, import_distance<Metric::kL2>, kGraphcoreDomain},
      {"L2DistanceGrad", 1, import_distance_grad<Metric::kL2>, kGraphcoreDomain},
  };
}

}  // namespace kiln::frontend::onnx
