#include "compiler/lower/sharing.h"

#include "common/op_defs/shape.h"

namespace kiln {
namespace {

/// Whether the step may write its first result over all that it reads of `owner`'s memory.
bool may_overwrite(const Schedule& schedule, const Schedule::Step& step, int owner) {
  const Type& result = schedule.buffers[step.outputs[0]].type;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (step.inputs[i] == Schedule::kAbsent) continue;
    const Schedule::Buffer& input = schedule.buffers[step.inputs[i]];
    if (input.owner != owner) continue;
    if (!step.op.can_overwrite(i) || !input.type.is_tensor() || input.type.dtype != result.dtype ||
        input.type.size() != result.size()) {
      return false;
    }
  }
  return true;
}

}  // namespace

void make_views(Schedule& schedule) {
  const auto is_reshape = [](const Schedule::Step& step) {
    return step.op.as<Reshape>() != nullptr;
  };
  for (const Schedule::Step& step : schedule.steps) {
    if (!is_reshape(step)) continue;
    Schedule::Buffer& view = schedule.buffers[step.outputs[0]];
    view.owner = schedule.buffers[step.inputs[0]].owner;
    view.source = schedule.buffers[step.inputs[0]].source;
  }
  std::erase_if(schedule.steps, is_reshape);
}

void reuse_in_place(Schedule& schedule) {
  std::vector<int> last_use = schedule.last_uses();
  std::vector<bool> is_writable(schedule.buffers.size());
  // A view follows its source, which is decided before any step reads the view.
  const auto follow_source = [&](Schedule::Buffer& buffer) {
    buffer.owner = schedule.buffers[buffer.source].owner;
  };
  for (int position = 0; position < std::ssize(schedule.steps); ++position) {
    const Schedule::Step& step = schedule.steps[position];
    for (const int input : step.inputs) {
      if (input != Schedule::kAbsent) follow_source(schedule.buffers[input]);
    }
    for (const int output : step.outputs) is_writable[output] = true;
    for (const int input : step.inputs) {
      if (input == Schedule::kAbsent || step.outputs.empty()) continue;
      const int owner = schedule.buffers[input].owner;
      if (is_writable[owner] && last_use[owner] == position &&
          may_overwrite(schedule, step, owner)) {
        schedule.buffers[step.outputs[0]].owner = owner;
        last_use[owner] = last_use[step.outputs[0]];
        break;
      }
    }
  }
  for (Schedule::Buffer& buffer : schedule.buffers) follow_source(buffer);
}

}  // namespace kiln
