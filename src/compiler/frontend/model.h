#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "kiln/metadata.h"

// What every reader of models takes and gives, whatever its file format.

namespace kiln::frontend {

class DecodingStep;

/// Some initializers of the outermost graph. Names of anything else are ignored.
struct WeightChoice {
  std::set<std::string> names;
  /// Adds each float initializer that is neither a scalar nor a setting, such as Resize's scales.
  bool all = false;
};

struct ImportOptions {
  /// These three are as in `CompileOptions`.
  std::map<std::string, int64_t> dims;
  std::map<std::string, std::vector<int64_t>> input_shapes;
  std::map<std::string, Tensor> frozen_inputs;
  /// These two become the graph's last inputs, and `ImportedModel::weights`. One that is in both is
  /// lifted, which makes it state.
  WeightChoice replaceable;
  WeightChoice lifted;
  /// Whether to find the fingerprint and the aliases, which takes a pass over the weights.
  bool for_profile = false;
  /// If false, only the aliases are found.
  bool takes_fingerprint = true;
  std::vector<std::filesystem::path> plugins;
  /// These three are as in `CompileOptions`.
  std::map<std::string, Tensor> initializers;
  std::optional<int64_t> seed;
  bool ignore_axis_names = false;
  /// Whether a node whose rank depends on a size, as a Squeeze with no axes does, may become an If.
  /// Otherwise the likelier case is assumed.
  bool branches_on_sizes = true;
  /// If set, it gives the value of each of the model's inputs, and adds the graph's own.
  std::function<Value(Graph&, const std::string& name, const Type& declared)> bind_input;
  DecodingStep* step = nullptr;
  /// Whether large weights that cannot be read where they lie go to temporary files, and not to
  /// memory. That suits a model whose packed weights are in memory already.
  bool spills_weights = false;
};

/// A graph input whose value the load program sets.
struct Weight {
  std::string name;
  Tensor value;
  /// State stays in the runner, ops with effects may overwrite it, and the save program reads it
  /// back. Any other weight is invariant.
  bool is_state = false;
};

/// By input and axis: the names of the dynamic axes that `dims` has fixed.
using FixedAxes = std::map<std::pair<std::string, size_t>, std::string>;

struct ImportedModel {
  /// Its inputs carry the model's names. Its constants may be views of the model's mapped files,
  /// which they keep open.
  std::unique_ptr<Graph> graph;
  std::vector<std::string> output_names;
  /// One for each of the graph's last inputs, in order.
  std::vector<Weight> weights;
  /// As in `PackageContents`.
  std::map<std::string, uint64_t> fixed_weights;
  /// Identifies the nodes and weights, so that a profile can be matched with its model.
  std::string fingerprint;
  /// By a value's name, the model's other names for it, such as that of an Identity's result.
  std::multimap<std::string, std::string> aliases;
  FixedAxes fixed_axes;
  /// Of the outermost graph, with those that left nothing behind.
  std::vector<std::string> node_names;
  /// By position, the outputs whose rank varies, with their shape of the highest rank. The graph
  /// gives each as an optional.
  std::map<size_t, Dims> varying_ranks;

  ModelMetadata metadata;
};

}  // namespace kiln::frontend
