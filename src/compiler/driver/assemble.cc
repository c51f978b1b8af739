#include "compiler/driver/assemble.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/structure.h"

namespace kiln {
namespace {

using Direction = Anchor::Direction;
using Role = Program::Role;

Axis make_axis(const Dim& size, const Dim& declared) {
  return size.is_constant() ? Axis{size.offset()} : Axis{Axis::kDynamic, declared.text()};
}

/// An input's dynamic axes keep their declared names, whatever they were found to equal.
Anchor make_anchor(const std::string& name, Direction direction, Value value) {
  const Type& type = value.type();
  Anchor anchor{name, direction, type.kind, type.optional, type.dtype, type.key_dtype};
  const auto input = value.match<Input>();
  for (int axis = 0; type.is_tensor() && axis < type.rank(); ++axis) {
    anchor.shape.push_back(make_axis(type.dim(axis), (input ? input->op.type : type).dim(axis)));
  }
  return anchor;
}

int count(const auto& items) { return static_cast<int>(items.size()); }

class Assembler {
 public:
  Assembler(const frontend::ImportedModel& model, std::vector<LoweredPart> parts)
      : model_(model),
        inputs_(model.graph->inputs()),
        first_weight_(count(inputs_) - count(model.weights)),
        parts_(std::move(parts)),
        prepared_(parts_.size()) {}

  PackageContents assemble(const Indices& outputs) {
    for (const LoweredPart& part : parts_) contents_.partitions.push_back(part.partition);
    const auto loads = [](const LoweredPart& part) { return !part.lowered.loads.empty(); };
    if (!model_.weights.empty() || std::ranges::any_of(parts_, loads)) add_load();
    add_main(outputs);
    if (!state_.empty()) add_save();
    return std::move(contents_);
  }

 private:
  ExecutionPlan& begin_program(std::string name, Role role) {
    contents_.programs.push_back({std::move(name), role});
    return contents_.plans.emplace_back();
  }

  Anchor& add_anchor(const std::string& name, Direction direction, Value value) {
    Program& program = contents_.programs.back();
    const bool is_input = direction == Direction::kInput;
    (is_input ? program.inputs : program.outputs).push_back(count(contents_.anchors));
    Anchor& anchor = contents_.anchors.emplace_back(make_anchor(name, direction, value));
    anchor.handle = fmt::format("{}:{}:{}", program.name, is_input ? "in" : "out",
                                (is_input ? program.inputs : program.outputs).size() - 1);
    anchor.programs = {count(contents_.programs) - 1};
    anchor.per_replica = program.role == Role::kMain;
    return anchor;
  }

  /// Returns the values of its results, which begin at `next_value`.
  Indices add_call(int part, std::string_view suffix, Executable executable, Indices arguments,
                   int& next_value) {
    Indices results(executable.routines[0].results.size());
    for (int& result : results) result = next_value++;
    executable.name = parts_[part].partition.name + std::string(suffix);
    contents_.plans.back().calls.push_back(
        {count(contents_.executables), part, std::move(arguments)});
    contents_.executables.push_back(std::move(executable));
    return results;
  }

  /// Has the load program keep one of its values.
  int add_variable(int value) {
    contents_.plans.back().written.push_back(value);
    return contents_.plans.back().writes.emplace_back(contents_.variable_count++);
  }

  /// The load program's values for some of a part's inputs, which must be weights.
  Indices weights_at(const LoweredPart& part, const Indices& positions) const {
    Indices weights;
    for (const int position : positions) {
      KILN_ASSERT(is_weight(part.inputs[position]));
      weights.push_back(part.inputs[position] - first_weight_);
    }
    return weights;
  }

  bool is_weight(int value) const { return value >= first_weight_ && value < count(inputs_); }

  void add_load() {
    begin_program("load", Role::kLoad);
    for (int i = 0; i < count(model_.weights); ++i) {
      const frontend::Weight& weight = model_.weights[i];
      add_anchor(weight.name, Direction::kInput, inputs_[first_weight_ + i]);
      // A view is of the model's file, which may change while the package lives.
      contents_.weights[weight.name] = weight.value.is_view() ? weight.value.clone() : weight.value;
    }
    contents_.fixed_weights = model_.fixed_weights;
    int next_value = count(model_.weights);
    for (int i = 0; i < count(parts_); ++i) {
      LoweredGraph& lowered = parts_[i].lowered;
      for (int step = 0; step < count(lowered.loads); ++step) {
        auto& [executable, inputs] = lowered.loads[step];
        const std::string suffix = step == 0 ? ".load" : fmt::format(".load{}", step);
        for (const int result : add_call(i, suffix, std::move(executable),
                                         weights_at(parts_[i], inputs), next_value)) {
          prepared_[i].push_back(add_variable(result));
        }
      }
      if (lowered.initialize) add_state(i, next_value);
      for (const int position : lowered.main_inputs) keep_on_host(parts_[i].inputs[position]);
    }
  }

  void add_state(int part, int& next_value) {
    LoweredGraph& lowered = parts_[part].lowered;
    const Indices weights = weights_at(parts_[part], lowered.state_inputs);
    const Indices copies =
        add_call(part, ".initialize", *std::move(lowered.initialize), weights, next_value);
    for (size_t i = 0; i < weights.size(); ++i) {
      if (!variable_of_.emplace(weights[i], add_variable(copies[i])).second) {
        fail("the trained weight '{}' is needed by two partitions",
             model_.weights[weights[i]].name);
      }
      state_.insert(weights[i]);
    }
  }

  /// If main reads this value and it is a weight that nothing has loaded.
  void keep_on_host(int value) {
    const int weight = value - first_weight_;
    if (!is_weight(value) || variable_of_.contains(weight)) return;
    variable_of_[weight] = add_variable(weight);
    contents_.anchors[weight].stays_on_host = true;
  }

  void add_main(const Indices& outputs) {
    ExecutionPlan& plan = begin_program("main", Role::kMain);
    plan.mutates = !state_.empty();
    // It reads every variable, so variable i is value `first_weight_` + i.
    for (int i = 0; i < contents_.variable_count; ++i) plan.reads.push_back(i);
    Indices values(inputs_.size(), -1);
    for (int i = 0; i < first_weight_; ++i) {
      Anchor& anchor = add_anchor(inputs_[i].name(), Direction::kInput, inputs_[i]);
      for (size_t axis = 0; axis < anchor.shape.size(); ++axis) {
        const auto fixed = model_.fixed_axes.find({anchor.name, axis});
        if (fixed != model_.fixed_axes.end()) anchor.shape[axis].name = fixed->second;
      }
      values[i] = i;
    }
    for (const auto& [weight, variable] : variable_of_) {
      values[first_weight_ + weight] = first_weight_ + variable;
    }
    int next_value = first_weight_ + contents_.variable_count;
    for (int i = 0; i < count(parts_); ++i) {
      LoweredPart& part = parts_[i];
      Indices arguments;
      for (const int at : part.lowered.main_inputs) arguments.push_back(values[part.inputs[at]]);
      for (const int variable : prepared_[i]) arguments.push_back(first_weight_ + variable);
      for (const int result :
           add_call(i, "", std::move(part.lowered.main), arguments, next_value)) {
        values.push_back(result);
      }
    }
    for (int i = 0; i < count(outputs); ++i) {
      Anchor& anchor =
          add_anchor(model_.output_names[i], Direction::kOutput, model_.graph->outputs()[i]);
      if (const auto varying = model_.varying_ranks.find(i);
          varying != model_.varying_ranks.end()) {
        anchor.optional = false;
        anchor.rank_varies = true;
        for (const Dim& size : varying->second) anchor.shape.push_back(make_axis(size, size));
      }
      plan.outputs.push_back(values[outputs[i]]);
    }
  }

  void add_save() {
    ExecutionPlan& plan = begin_program("save", Role::kSave);
    for (const int weight : state_) {
      add_anchor(model_.weights[weight].name, Direction::kOutput, inputs_[first_weight_ + weight]);
      plan.outputs.push_back(count(plan.reads));
      plan.reads.push_back(variable_of_.at(weight));
    }
  }

  const frontend::ImportedModel& model_;
  const Values& inputs_;
  const int first_weight_;
  std::vector<LoweredPart> parts_;
  PackageContents contents_;
  /// By part: the variables that hold what its load executable gave.
  std::vector<Indices> prepared_;
  /// By weight, for those that main reads as they are.
  std::map<int, int> variable_of_;
  std::set<int> state_;
};

}  // namespace

PackageContents assemble(const frontend::ImportedModel& model, std::vector<LoweredPart> parts,
                         const Indices& outputs) {
  PackageContents contents = Assembler(model, std::move(parts)).assemble(outputs);
  check_plans(contents);
  return contents;
}

}  // namespace kiln
