#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/partition/cost_model.h"
#include "compiler/partition/extract.h"

// A partition takes three forms here. A `Part` is a set of nodes in a plan. An `Assignment` adds
// its name and the reason for it. A `Piece` is its own graph, cut out and ready to lower.

namespace kiln::partition {

/// One part of a plan, with all that is needed to lower and describe it.
struct Assignment {
  std::string name;
  Part part;
  /// Null if the file has no entry for it.
  const PartitionSpec* spec = nullptr;
  std::string reason;
  /// On each of the part's devices.
  std::vector<double> seconds;
  int64_t scratch = 0;
};

/// Runs the strategy that the file asks for, and runs it again for as long as its estimates prove
/// short.
class Planner {
 public:
  struct Model {
    /// The planner may split its tables.
    Graph& graph;
    /// The graph's inputs that are weights, and those of them that are state.
    Values weights;
    Values state;
    std::vector<std::string> node_names;
  };

  /// Throws if there is no plan.
  Planner(Model model, const Config& config, const std::vector<Target>& targets);

  const std::vector<Assignment>& assignments() const { return assignments_; }
  /// A piece for each assignment.
  Pieces cut() const;

  /// Takes the memory and the inputs of one copy of each part, as lowered. Returns true if they
  /// fit. Otherwise it makes another plan, or throws.
  bool confirm(const std::vector<Load>& real);

 private:
  void make_cost_model(Grain grain);
  bool split_a_table();
  Strategy choose_strategy() const;
  /// Sets `plan_` and `assignments_` if there is a plan.
  bool try_strategy();
  std::optional<Plan> run_strategy();
  void describe(const std::vector<const PartitionSpec*>& specs);
  std::string explain_excess(int device, const Load& load) const;

  Model model_;
  const Config& config_;
  const std::vector<Target>& targets_;
  std::optional<Dependencies> dependencies_;
  CostModel costs_;
  /// The devices as they are. The cost model's are what the estimates may fill.
  std::vector<Problem::Device> devices_;
  Strategy strategy_ = Strategy::kAuto;
  Plan plan_;
  std::vector<Assignment> assignments_;
  int revisions_ = 0;
  /// Why the first estimate found no plan, if a bolder one is being tried.
  std::string no_fit_;
};

}  // namespace kiln::partition
