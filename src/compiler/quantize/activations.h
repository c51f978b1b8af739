#pragma once

#include <map>
#include <vector>

#include "compiler/quantize/calibrate.h"
#include "compiler/quantize/plan.h"
#include "compiler/quantize/schema.h"

namespace kiln {

/// Rounds activations to the grids that a profile gives them.
class StaticActivations {
 public:
  explicit StaticActivations(const QuantizeOptions& options) : options_(options) {}

  /// Rounds the results of integer layers for all who read them, wherever one of those needs it.
  /// Then no float copy has to exist, and a residual is added from its integers.
  void round_between_layers(Graph& graph, const std::vector<LayerPlan>& plans);

  /// The input of a static layer, as a `Dequantize` with a constant scale.
  Value rounded_input(const LayerPlan& plan);

 private:
  /// With bytes on both sides, an activation function becomes a table of 256 entries, which is
  /// quicker and the same on every processor.
  void round_operand(Node& activation, const TensorProfile& result);
  /// The entry of a `Concat` that reads `x`, if its range suits `x` too, so that bytes need only be
  /// copied. Otherwise null.
  const TensorProfile* joint_entry(Value x, const TensorProfile& own);
  QuantGrid grid_for(Value x, const TensorProfile& entry);
  CalibratedRange range_of(const TensorProfile& entry);
  Value rounded(Value x, QuantGrid grid);

  const QuantizeOptions& options_;
  std::map<const TensorProfile*, CalibratedRange> calibrated_;
  /// The `Dequantize` nodes that this made.
  std::map<const Node*, QuantGrid> made_;
};

}  // namespace kiln
