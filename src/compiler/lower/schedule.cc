#include "compiler/lower/schedule.h"

#include <unordered_map>

#include "compiler/ir/structure.h"

namespace kiln {
namespace {

void bind_argument(const Input& input, Schedule& schedule) {
  for (const Dim& symbol : input.sizes.symbols) {
    int axis = 0;
    while (input.type.shape.at(axis) != symbol) ++axis;
    schedule.bindings.push_back(
        {static_cast<int>(schedule.arguments.size()), axis, symbol.symbols().at(0)});
  }
}

Attributes resolved_attributes(const Node& node) {
  Attributes attributes = node.op().attributes();
  std::erase_if(attributes, [](const Attribute& each) {
    return std::holds_alternative<UnbackedSymbols>(each.value);
  });
  for_each_dim(attributes, [&](Dim& dim) { dim = node.graph().facts().resolve(dim); });
  return attributes;
}

}  // namespace

Schedule make_schedule(const Graph& graph) {
  Schedule schedule{.requirements = graph.facts().requirements()};
  std::unordered_map<const Node*, int> first_buffer;
  for (const Node& node : graph) {
    std::vector<int> inputs;
    for (const Value input : node.inputs()) {
      inputs.push_back(input ? first_buffer.at(&input.node()) + input.index() : Schedule::kAbsent);
    }
    std::vector<int> outputs;
    first_buffer[&node] = static_cast<int>(schedule.buffers.size());
    for (const Value output : node.outputs()) {
      const int index = outputs.emplace_back(static_cast<int>(schedule.buffers.size()));
      schedule.buffers.push_back(
          {output.type(), output.name(), std::nullopt, index, index, output.is_invariant()});
    }

    if (const auto* input = node.op().as<Input>()) {
      bind_argument(*input, schedule);
      schedule.arguments.push_back(outputs[0]);
    } else if (const auto* constant = node.op().as<Constant>()) {
      schedule.buffers.back().constant = constant->tensor;
    } else if (node.op().as<Return>()) {
      schedule.results = inputs;
    } else {
      Schedule::Step step{node.op(), resolved_attributes(node), node.origin(), inputs, outputs};
      for (const Dim& size : node.new_sizes()) step.new_symbols.push_back(size.symbols().at(0));
      for (const auto& region : node.regions()) step.regions.push_back(make_schedule(*region));
      schedule.steps.push_back(std::move(step));
    }
  }
  return schedule;
}

std::vector<int> Schedule::last_uses() const {
  std::vector<int> last(buffers.size(), -1);
  const auto touch = [&](const std::vector<int>& touched, int position) {
    for (const int buffer : touched) {
      if (buffer != kAbsent) last[buffers[buffer].owner] = position;
    }
  };
  int position = 0;
  for (const Step& step : steps) {
    touch(step.inputs, position);
    touch(step.outputs, position++);
  }
  touch(results, position);
  return last;
}

void verify_schedule(const Schedule& schedule) {
  // For each owner, the buffer whose elements its memory holds now.
  std::vector<int> holding(schedule.buffers.size(), Schedule::kAbsent);
  std::vector<bool> is_read_only(schedule.buffers.size());
  for (const Schedule::Buffer& buffer : schedule.buffers) {
    const Schedule::Buffer& owner = schedule.buffers.at(buffer.owner);
    KILN_ASSERT(owner.owner == buffer.owner && owner.type.dtype == buffer.type.dtype);
    KILN_ASSERT(!provably_different(owner.type.size(), buffer.type.size()));
    if (buffer.constant) holding[buffer.owner] = buffer.source, is_read_only[buffer.owner] = true;
  }
  for (const int argument : schedule.arguments)
    holding[argument] = argument, is_read_only[argument] = true;

  const auto read = [&](const std::vector<int>& buffers) {
    for (const int index : buffers) {
      if (index == Schedule::kAbsent) continue;
      const Schedule::Buffer& buffer = schedule.buffers.at(index);
      KILN_ASSERT(holding[buffer.owner] == buffer.source);
    }
  };
  for (const Schedule::Step& step : schedule.steps) {
    read(step.inputs);
    for (const int output : step.outputs) {
      KILN_ASSERT(!is_read_only[schedule.buffers.at(output).owner]);
      holding[schedule.buffers[output].owner] = output;
    }
    for (const Schedule& region : step.regions) verify_schedule(region);
  }
  read(schedule.results);
}

}  // namespace kiln
