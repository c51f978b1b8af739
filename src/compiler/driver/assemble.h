#pragma once

#include <optional>
#include <vector>

#include "common/package/contents.h"
#include "compiler/frontend/model.h"

namespace kiln {

/// One partition's graph, compiled.
struct LoweredGraph {
  struct Load {
    Executable executable;
    /// Positions among the graph's inputs.
    Indices inputs;
  };

  /// Takes `main_inputs`, and then the results of each load. Gives the graph's outputs.
  Executable main;
  /// They fold, pack and upload replaceable weights.
  std::vector<Load> loads;
  /// Positions among the graph's inputs.
  Indices main_inputs;
  /// Copies the graph's inputs that are state to the device, if it has any.
  std::optional<Executable> initialize;
  Indices state_inputs;
};

/// A model's values are numbered: its graph's inputs, and then the outputs of each part in turn.
struct LoweredPart {
  Partition partition;
  LoweredGraph lowered;
  /// The model's value for each of the graph's inputs.
  Indices inputs;
};

/// Makes the anchors and the load, main and save programs. `outputs` are values, one for each of
/// the model's. Of the model's graph, only the types of the inputs and outputs are read.
PackageContents assemble(const frontend::ImportedModel& model, std::vector<LoweredPart> parts,
                         const Indices& outputs);

}  // namespace kiln
