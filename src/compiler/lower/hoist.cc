#include "compiler/lower/hoist.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "common/op_defs/shape.h"

namespace kiln {
namespace {

using Buffers = std::vector<int>;

template <class Visit>
void for_each_present(const Buffers& buffers, const Visit& visit) {
  for (const int buffer : buffers) {
    if (buffer != Schedule::kAbsent) visit(buffer);
  }
}

/// Whether its results are the same on every run, and a load program can hand them on.
bool gives_variables(const Schedule& schedule, const Schedule::Step& step) {
  const auto is_variable = [&](int output) {
    const Schedule::Buffer& buffer = schedule.buffers[output];
    return buffer.is_invariant && buffer.type.is_tensor() && buffer.type.dtype != DType::kString &&
           buffer.type.size().is_constant();
  };
  return !step.outputs.empty() && !step.op.as<Reshape>() &&
         std::ranges::all_of(step.outputs, is_variable);
}

/// Gives `part`, whose numbers are those of `whole`, the buffers that it uses.
void take_buffers(const Schedule& whole, Schedule& part) {
  Buffers renamed(whole.buffers.size(), Schedule::kAbsent);
  const auto rename = [&](Buffers& buffers) {
    for (int& buffer : buffers) {
      if (buffer == Schedule::kAbsent) continue;
      if (renamed[buffer] == Schedule::kAbsent) {
        renamed[buffer] = static_cast<int>(part.buffers.size());
        Schedule::Buffer& taken = part.buffers.emplace_back(whole.buffers[buffer]);
        taken.owner = taken.source = renamed[buffer];
      }
      buffer = renamed[buffer];
    }
  };
  rename(part.arguments);
  for (Schedule::Step& step : part.steps) rename(step.inputs), rename(step.outputs);
  rename(part.results);
}

/// The parts of `load` that share no buffer but constants. Its numbers are those of `whole`.
std::vector<Schedule> separate(const Schedule& whole, const Schedule& load) {
  Buffers parent(whole.buffers.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int buffer) {
    while (parent[buffer] != buffer) buffer = parent[buffer] = parent[parent[buffer]];
    return buffer;
  };
  for (const Schedule::Step& step : load.steps) {
    const auto join = [&](int buffer) {
      if (!whole.buffers[buffer].constant) parent[root(buffer)] = root(step.outputs[0]);
    };
    for_each_present(step.inputs, join);
    for_each_present(step.outputs, join);
  }
  std::map<int, Schedule> by_root;
  for (const int argument : load.arguments) by_root[root(argument)].arguments.push_back(argument);
  for (const Schedule::Step& step : load.steps)
    by_root[root(step.outputs[0])].steps.push_back(step);
  for (const int result : load.results) by_root[root(result)].results.push_back(result);
  std::vector<Schedule> parts;
  for (auto& [buffer, part] : by_root) parts.push_back(std::move(part));
  return parts;
}

}  // namespace

bool has_work_to_hoist(const Schedule& schedule) {
  const auto is_invariant = [&](int buffer) { return schedule.buffers[buffer].is_invariant; };
  const auto is_once = [&](const Schedule::Step& step) { return gives_variables(schedule, step); };
  return std::ranges::any_of(schedule.arguments, is_invariant) ||
         std::ranges::any_of(schedule.steps, is_once);
}

Hoisted hoist_invariants(const Schedule& schedule, bool reads_host_weights) {
  const size_t count = schedule.buffers.size();
  // By buffer: whether it is the load's to give.
  std::vector<bool> is_loaded(count);
  for (const int argument : schedule.arguments) {
    is_loaded[argument] = schedule.buffers[argument].is_invariant;
  }
  const auto is_hoisted = [&](const Schedule::Step& step) {
    return !step.outputs.empty() && is_loaded[step.outputs[0]];
  };
  for (const Schedule::Step& step : schedule.steps) {
    if (step.outputs.empty() || !schedule.buffers[step.outputs[0]].is_invariant) continue;
    bool reads_loaded = gives_variables(schedule, step);
    bool reads_varying = false;
    for_each_present(step.inputs, [&](int input) {
      reads_loaded |= is_loaded[input];
      reads_varying |= !schedule.buffers[input].is_invariant;
    });
    for (const int output : step.outputs) is_loaded[output] = reads_loaded && !reads_varying;
  }

  Hoisted parts{.main = {.requirements = schedule.requirements, .results = schedule.results}};
  Schedule load;
  std::vector<bool> main_reads(count);
  std::vector<bool> load_reads(count);
  for_each_present(schedule.results, [&](int result) { main_reads[result] = true; });
  // Other steps on constants alone go wherever they are needed.
  for (auto step = schedule.steps.rbegin(); step != schedule.steps.rend(); ++step) {
    const bool feeds_load =
        std::ranges::any_of(step->outputs, [&](int x) { return load_reads[x]; });
    if (is_hoisted(*step) || feeds_load) {
      load.steps.push_back(*step);
      for_each_present(step->inputs, [&](int input) { load_reads[input] = true; });
    }
    const bool feeds_main =
        std::ranges::any_of(step->outputs, [&](int x) { return main_reads[x]; });
    if (!is_hoisted(*step) && (feeds_main || !feeds_load)) {
      parts.main.steps.push_back(*step);
      for_each_present(step->inputs, [&](int input) { main_reads[input] = true; });
    }
  }
  std::ranges::reverse(load.steps);
  std::ranges::reverse(parts.main.steps);

  for (int position = 0; position < std::ssize(schedule.arguments); ++position) {
    const int argument = schedule.arguments[position];
    const bool stays = !is_loaded[argument] || (reads_host_weights && main_reads[argument]);
    if (stays) {
      for (Schedule::Binding binding : schedule.bindings) {
        if (binding.argument != position) continue;
        binding.argument = static_cast<int>(parts.main.arguments.size());
        parts.main.bindings.push_back(binding);
      }
      parts.main_arguments.push_back(position);
      parts.main.arguments.push_back(argument);
      is_loaded[argument] = false;
    }
    if (load_reads[argument] || (!stays && main_reads[argument])) {
      load.arguments.push_back(argument);
    }
  }
  for (int buffer = 0; buffer < static_cast<int>(count); ++buffer) {
    if (is_loaded[buffer] && main_reads[buffer]) load.results.push_back(buffer);
  }
  for (Schedule& part : reads_host_weights ? std::vector{load} : separate(schedule, load)) {
    if (part.results.empty()) continue;
    Buffers positions;
    for (const int argument : part.arguments) {
      positions.push_back(std::ranges::find(schedule.arguments, argument) -
                          schedule.arguments.begin());
    }
    parts.main.arguments.insert(parts.main.arguments.end(), part.results.begin(),
                                part.results.end());
    take_buffers(schedule, part);
    parts.loads.push_back({std::move(part), std::move(positions)});
  }
  take_buffers(schedule, parts.main);
  return parts;
}

}  // namespace kiln
