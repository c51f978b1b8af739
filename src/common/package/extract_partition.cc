// Makes a package of one partition of another.

#include <algorithm>
#include <map>
#include <set>

#include "common/base/error.h"
#include "common/package/contents.h"

namespace kiln {
namespace {

using Direction = Anchor::Direction;

/// An anchor for a result that is no output of the model, and so has none.
Anchor anchor_of(const Executable& executable, const Buffer& buffer, std::string name) {
  Anchor anchor{.name = std::move(name), .dtype = buffer.dtype};
  if (buffer.is_container) anchor.kind = Kind::kSequence, anchor.optional = true;
  for (const int index : buffer.shape) {
    const SizeRegister& size = executable.sizes[index];
    const bool is_fixed = size.op == SizeRegister::Op::kConstant;
    anchor.shape.push_back(is_fixed ? Axis{size.constant} : Axis{Axis::kDynamic, "?"});
  }
  return anchor;
}

class PartitionExtractor {
 public:
  PartitionExtractor(const PackageContents& whole, int partition)
      : whole_(whole),
        partition_(whole.partitions[partition].copy_of < 0 ? partition
                                                           : whole.partitions[partition].copy_of),
        main_(whole.programs[whole.main_program()]),
        plan_(whole.plans[whole.main_program()]) {
    part_.partitions = {whole.partitions[partition]};
    part_.partitions[0].copy_of = -1;
    name_values();
  }

  PackageContents run() {
    const auto call = std::ranges::find(plan_.calls, partition_, &Call::partition);
    if (call == plan_.calls.end()) fail("the partition has nothing to run");
    Indices inputs;
    Indices variables;
    for (const int value : call->arguments) {
      Indices& list = variable_of(value) < 0 ? inputs : variables;
      if (std::ranges::count(list, value) == 0) list.push_back(value);
    }
    if (!variables.empty()) add_load(variables);
    add_main(static_cast<int>(call - plan_.calls.begin()), inputs, variables);
    check_plans(part_);
    return std::move(part_);
  }

 private:
  /// Or -1.
  int variable_of(int value) const {
    const int index = value - static_cast<int>(main_.inputs.size());
    return index >= 0 && index < std::ssize(plan_.reads) ? plan_.reads[index] : -1;
  }

  /// Gives each of main's values an anchor, under a name that every extracted partition agrees on.
  void name_values() {
    std::set<std::string> taken;
    for (const Anchor& anchor : whole_.anchors) taken.insert(anchor.name);
    for (const int input : main_.inputs) values_.push_back(whole_.anchors[input]);
    values_.resize(values_.size() + plan_.reads.size());
    for (const Call& call : plan_.calls) {
      first_results_.push_back(static_cast<int>(values_.size()));
      const Executable& executable = whole_.executables[call.executable];
      for (const int result : executable.routines[0].results) {
        const auto output = std::ranges::find(plan_.outputs, std::ssize(values_));
        if (output != plan_.outputs.end()) {
          values_.push_back(whole_.anchors[main_.outputs[output - plan_.outputs.begin()]]);
          continue;
        }
        std::string name = executable.buffers[result].name;
        while (name.empty() || !taken.insert(name).second)
          name += fmt::format("%{}", values_.size());
        values_.push_back(anchor_of(executable, executable.buffers[result], name));
      }
    }
    first_results_.push_back(static_cast<int>(values_.size()));
  }

  void add_anchor(Anchor anchor, Direction direction) {
    Program& program = part_.programs.back();
    const bool is_input = direction == Direction::kInput;
    Indices& list = is_input ? program.inputs : program.outputs;
    anchor.direction = direction;
    anchor.handle = fmt::format("{}:{}:{}", program.name, is_input ? "in" : "out", list.size());
    anchor.programs = {static_cast<int>(part_.programs.size()) - 1};
    list.push_back(static_cast<int>(part_.anchors.size()));
    part_.anchors.push_back(std::move(anchor));
  }

  /// Adds the call to the last execution plan. `renamed` has the new number of each value that it
  /// has so far.
  void add_call(const Call& call, int first_result, std::map<int, int>& renamed) {
    Call& copy =
        part_.plans.back().calls.emplace_back(Call{static_cast<int>(part_.executables.size())});
    for (const int value : call.arguments) copy.arguments.push_back(renamed.at(value));
    const Executable& executable =
        part_.executables.emplace_back(whole_.executables[call.executable]);
    for (int i = 0; i < std::ssize(executable.routines[0].results); ++i) {
      renamed.emplace(first_result + i, renamed.size());
    }
  }

  void add_load(const Indices& variables) {
    const int index = whole_.find_program(Program::Role::kLoad).value();
    const Program& program = whole_.programs[index];
    const ExecutionPlan& load = whole_.plans[index];
    Indices written;
    for (const int value : variables) {
      written.push_back(
          load.written[std::ranges::find(load.writes, variable_of(value)) - load.writes.begin()]);
    }
    std::set<int> needed(written.begin(), written.end());
    for (const Call& call : load.calls) {
      if (call.partition == partition_) needed.insert(call.arguments.begin(), call.arguments.end());
    }

    part_.programs.push_back({program.name, program.role});
    ExecutionPlan& plan = part_.plans.emplace_back();
    std::map<int, int> renamed;
    int value = 0;
    for (; value < std::ssize(program.inputs); ++value) {
      if (!needed.contains(value)) continue;
      const Anchor& anchor = whole_.anchors[program.inputs[value]];
      add_anchor(anchor, Direction::kInput);
      part_.weights[anchor.name] = whole_.weights.at(anchor.name);
      renamed.emplace(value, renamed.size());
    }
    for (const Call& call : load.calls) {
      if (call.partition == partition_) add_call(call, value, renamed);
      value += static_cast<int>(whole_.executables[call.executable].routines[0].results.size());
    }
    for (const int each : written) {
      plan.written.push_back(renamed.at(each));
      plan.writes.push_back(part_.variable_count++);
    }
  }

  void add_main(int call, const Indices& inputs, const Indices& variables) {
    part_.programs.push_back({main_.name, main_.role});
    ExecutionPlan& plan = part_.plans.emplace_back();
    plan.mutates = plan_.mutates && !variables.empty();
    std::map<int, int> renamed;
    for (const int value : inputs) {
      add_anchor(values_[value], Direction::kInput);
      renamed.emplace(value, renamed.size());
    }
    for (const int value : variables) {
      plan.reads.push_back(static_cast<int>(plan.reads.size()));
      renamed.emplace(value, renamed.size());
    }
    add_call(plan_.calls[call], first_results_[call], renamed);

    for (int value = first_results_[call]; value < first_results_[call + 1]; ++value) {
      std::vector<Anchor> anchors;
      for (size_t i = 0; i < plan_.outputs.size(); ++i) {
        if (plan_.outputs[i] == value) anchors.push_back(whole_.anchors[main_.outputs[i]]);
      }
      if (anchors.empty()) anchors = {values_[value]};
      for (const Anchor& anchor : anchors) {
        add_anchor(anchor, Direction::kOutput);
        plan.outputs.push_back(renamed.at(value));
      }
    }
  }

  const PackageContents& whole_;
  const int partition_;
  const Program& main_;
  const ExecutionPlan& plan_;
  std::vector<Anchor> values_;
  /// By call of main, and one more.
  Indices first_results_;
  PackageContents part_;
};

}  // namespace

Package Package::extract_partition(std::string_view name) const {
  const auto found = std::ranges::find(partitions(), name, &Partition::name);
  if (found == partitions().end()) {
    std::string names;
    for (const Partition& each : partitions())
      names += (names.empty() ? "'" : ", '") + each.name + "'";
    fail("the package has no partition '{}'; it has {}", name, names);
  }
  if (partitions().size() == 1) return *this;
  return make_package(
      PartitionExtractor(*contents_, static_cast<int>(found - partitions().begin())).run());
}

}  // namespace kiln
