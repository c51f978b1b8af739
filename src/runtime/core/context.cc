#include "runtime/core/context.h"

#include <algorithm>
#include <utility>

#include "common/base/interrupt.h"
#include "common/op_defs/custom.h"
#include "common/op_defs/trace.h"
#include "kernels/plugin/kernels.h"
#include "runtime/core/operation_count.h"

namespace kiln {
namespace {

using Home = Slot::Home;

}  // namespace

LoadedExecutable::LoadedExecutable(const Executable& executable, std::shared_ptr<Device> opened,
                                   const Plugins& plugins)
    : executable(executable), device(std::move(opened)) {
  for (const Tensor& constant : executable.constants) constants.push_back(device->upload(constant));
  for (const Routine& routine : executable.routines) {
    std::vector<Kernel>& prepared = kernels.emplace_back();
    for (const Instruction& instruction : routine.instructions) {
      if (instruction.kernel == TracePoint::kName) {
        prepared.emplace_back([](KernelCall&) {});
        continue;
      }
      const auto prepare = [&] {
        return is_custom(instruction.kernel) && device->shares_host_memory()
                   ? prepare_custom(instruction, executable, plugins)
                   : device->prepare(instruction, executable);
      };
      prepared.push_back(with_context([&] { return describe(instruction); }, prepare));
    }
  }
}

class Context::Call final : public KernelCall {
 public:
  Call(Context& context, const Instruction& instruction, ShapeProgramState& shape_program)
      : context_(context), instruction_(instruction), shape_program_(shape_program) {}

  int input_count() const override { return static_cast<int>(instruction_.inputs.size()); }
  int output_count() const override { return static_cast<int>(instruction_.outputs.size()); }
  bool has_input(int index) const override {
    return index < input_count() && instruction_.inputs[index] != Instruction::kAbsent;
  }
  TensorView input(int index) const override {
    KILN_ASSERT(has_input(index));
    return context_.view(instruction_.inputs[index]);
  }
  TensorView output(int index) const override {
    KILN_ASSERT(index < output_count());
    return context_.view(instruction_.outputs[index]);
  }

  int64_t size(const Dim& dim) const override {
    if (dim.is_constant()) return dim.offset();
    return context_.sizes_[dim.symbol_id().value_or(0)];
  }

  void bind(IntsView values) override {
    KILN_ASSERT(values.size() == instruction_.binds.size());
    if (values.empty()) return;
    for (size_t i = 0; i < values.size(); ++i) context_.sizes_[instruction_.binds[i]] = values[i];
    context_.run_shape_program(instruction_.shape_program, shape_program_);
    context_.allocate_outputs(instruction_);
  }

  std::string_view keep(std::string text) override {
    return context_.strings_.emplace_back(std::move(text));
  }

  std::span<const TensorView> run_region(int index,
                                         std::span<const TensorView> arguments) override {
    return context_.run_routine(instruction_.regions.at(index), arguments);
  }

  Workspace& workspace() const override { return context_.workspace_; }
  DeviceQueue* queue() const override { return context_.queue(); }
  const RaggedBatch* ragged_batch() const override { return context_.batch_; }

 private:
  Context& context_;
  const Instruction& instruction_;
  ShapeProgramState& shape_program_;
};

Context::Context(const LoadedExecutable& loaded, ThreadPool* threads)
    : loaded_(loaded),
      executable_(loaded.executable),
      workspace_(threads ? *threads : loaded.device->threads()),
      slots_(executable_.slots.size()),
      memory_(loaded.device->memory()),
      queue_(memory_ ? memory_->open_queue() : nullptr) {
  for (const SizeRegister& size : executable_.sizes) sizes_.push_back(size.constant);
  for (const Buffer& buffer : executable_.buffers) {
    views_.push_back({buffer.dtype, shapes_.emplace_back(buffer.shape.size())});
  }
  for (int i = 0; i < std::ssize(slots_); ++i) {
    const Slot& slot = executable_.slots[i];
    if (slot.home == Home::kConstant) slots_[i].data = loaded.constants[slot.constant];
    if (slot.home == Home::kContainer) slots_[i].data = &slots_[i].container;
    if (slot.home == Home::kContainer || slot.home == Home::kResult) request_slots_.push_back(i);
  }
  for (const Routine& routine : executable_.routines) {
    routines_.emplace_back().shape_programs.resize(routine.instructions.size());
  }
}

std::span<const TensorView> Context::run(std::span<const TensorView> arguments,
                                         const Observers& observers, const RaggedBatch* batch) {
  observers_ = observers;
  batch_ = batch;
  return run_routine(0, arguments);
}

void Context::offer_result_memory(int index, const Datum& memory) {
  const int slot = executable_.buffers[executable_.routines[0].results[index]].slot;
  const TensorView elements = elements_of(memory);
  if (executable_.slots[slot].home == Home::kResult && memory_of(memory) == memory_ &&
      elements.dtype != DType::kString &&
      (memory_ || reinterpret_cast<uintptr_t>(elements.data) % kAlignment == 0)) {
    if (is_imported(memory)) queue_->follow_imports();
    slots_[slot].offered = &memory;
    slots_[slot].offered_to = index;
  }
}

Datum Context::take_result(int index) {
  const int buffer = executable_.routines[0].results[index];
  const TensorView result = view(buffer);
  SlotState& slot = slots_[executable_.buffers[buffer].slot];
  // Strings are copied, since their characters end with the request.
  if (!slot.result || result.dtype == DType::kString ||
      (slot.offered && slot.offered_to != index)) {
    if (!memory_ || result.dtype == DType::kString) return result.clone();
    Datum copy = allocate_in(memory_, result.dtype, result.shape);
    queue_->copy(elements_of(copy).data, result.data, result.byte_size());
    return copy;
  }
  Datum taken = std::ranges::equal(elements_of(*slot.result).shape, result.shape)
                    ? *std::move(slot.result)
                    : reshaped(*slot.result, result.shape);
  slot.result.reset();
  return taken;
}

void Context::finish() {
  for (const int index : request_slots_) {
    SlotState& slot = slots_[index];
    slot.result.reset();
    slot.offered = nullptr;
    slot.container = Container();
  }
  strings_.clear();
  if (++runs_since_trim_ == kRunsPerTrim) trim();
}

void Context::trim() {
  runs_since_trim_ = 0;
  workspace_.trim();
  for (RoutineState& routine : routines_) {
    if (!is_oversized(routine.arena_size, std::exchange(routine.recent_need, 0))) continue;
    routine.arena.reset();
    routine.entry.is_current = false;
  }
  for (SlotState& slot : slots_) {
    if (!slot.pooled || !is_oversized(slot.size, std::exchange(slot.recent_need, 0))) continue;
    slot.pooled.reset();
    slot.size = 0;
  }
}

int64_t Context::held_bytes() const {
  int64_t total = 0;
  for (const RoutineState& routine : routines_) total += routine.arena ? routine.arena_size : 0;
  for (const SlotState& slot : slots_) total += slot.pooled ? slot.size : 0;
  return total;
}

std::span<const TensorView> Context::run_routine(int index, std::span<const TensorView> arguments) {
  const Routine& routine = executable_.routines[index];
  RoutineState& state = routines_[index];
  KILN_ASSERT(arguments.size() == routine.arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Buffer& buffer = executable_.buffers[routine.arguments[i]];
    slots_[buffer.slot].data = buffer.is_container ? arguments[i].container : arguments[i].data;
  }
  for (const Routine::Binding& binding : routine.bindings) {
    sizes_[binding.size] = arguments[binding.argument].shape[binding.axis];
  }
  if (run_shape_program(routine.entry, state.entry)) place_in_arena(routine, state);
  state.recent_need = std::max(state.recent_need, state.arena_used);

  Recorder* recorder = observers_.recorder;
  const int first_layer = observers_.first_layer;
  const auto poll = [this] {
    if (observers_.interrupt) (*observers_.interrupt)();
    poll_interrupt();
  };
  // Even a loop with nothing in it can be endless.
  if (routine.instructions.empty()) poll();
  for (int position = 0; position < std::ssize(routine.instructions); ++position) {
    poll();
    if (recorder) {
      recorder->begin(routine.instructions[position],
                      index == 0 && first_layer >= 0 ? first_layer + position : -1);
    }
    run_instruction(index, position);
    if (recorder) recorder->end([&] { return details_of(index, position); });
  }

  state.results.clear();
  for (const int result : routine.results) state.results.push_back(view(result));
  return state.results;
}

void Context::run_instruction(int routine, int position) {
  const Instruction& instruction = executable_.routines[routine].instructions[position];
  with_context(
      [&] { return describe(instruction); },
      [&] {
        if (instruction.binds.empty()) {
          allocate_outputs(instruction);
          const auto is_empty = [&](int output) {
            return views_[output].size == 0 && !executable_.buffers[output].is_container;
          };
          if (!instruction.outputs.empty() && std::ranges::all_of(instruction.outputs, is_empty))
            return;
        }
        const Workspace::Scope scratch(workspace_);
        Call call(*this, instruction, routines_[routine].shape_programs[position]);
        loaded_.kernels[routine][position](call);
      });
}

Trace::Event::Details Context::details_of(int routine, int position) {
  const Instruction& instruction = executable_.routines[routine].instructions[position];
  const Call call(*this, instruction, routines_[routine].shape_programs[position]);
  Trace::Event::Details details{
      .operations = operation_count(instruction, call),
      .is_portable =
          instruction.regions.empty() && loaded_.device->is_portable(instruction, executable_)};
  if (instruction.outputs.empty()) return details;
  const Buffer& first = executable_.buffers[instruction.outputs[0]];
  details.type = first.is_container ? first.type
                                    : fmt::format("{}{}", dtype_name(first.dtype),
                                                  shape_text(call.output(0).shape));
  return details;
}

bool Context::run_shape_program(const ShapeProgram& shape_program, ShapeProgramState& state) {
  const auto value_of = [&](int size) { return sizes_[size]; };
  if (state.is_current && std::ranges::equal(shape_program.symbols, state.symbols, {}, value_of))
    return false;
  state.is_current = false;

  for (const int size : shape_program.computed)
    sizes_[size] = evaluate(executable_.sizes[size], sizes_);
  for (const SizeCheck& check : shape_program.checks) {
    if (!holds(check.relation, sizes_[check.a], sizes_[check.b])) fail_check(check);
  }
  for (const int index : shape_program.buffers) {
    const Buffer& buffer = executable_.buffers[index];
    std::ranges::transform(buffer.shape, shapes_[index].begin(), value_of);
    views_[index].size =
        with_context([&] { return fmt::format("tensor '{}', {}", buffer.name, buffer.type); },
                     [&] { return checked_element_count(shapes_[index]); });
  }

  state.symbols.resize(shape_program.symbols.size());
  std::ranges::transform(shape_program.symbols, state.symbols.begin(), value_of);
  state.is_current = true;
  return true;
}

void Context::fail_check(const SizeCheck& check) const {
  std::string causes;
  for (const int symbol : symbols_behind({check.a, check.b}, executable_)) {
    causes += fmt::format("{}{} is {}", causes.empty() ? "" : " and ",
                          executable_.sizes[symbol].meaning, sizes_[symbol]);
  }
  const std::string message = without_zero_bytes(
      fmt::format("{}, where {}",
                  violation_text(check.relation, check.subject, std::to_string(sizes_[check.a]),
                                 std::to_string(sizes_[check.b])),
                  causes));
  switch (check.assumption) {
    case Assumption::kNone: break;
    case Assumption::kAxisNames:
      throw NeedsSpecialization(message + "; if they may differ, compile with --ignore-axis-names",
                                {.ignore_axis_names = true});
    case Assumption::kSizes:
      throw NeedsSpecialization(message + "; compile for these sizes with --dim NAME=N", {});
  }
  throw Error(message);
}

void Context::place_in_arena(const Routine& routine, RoutineState& state) {
  const auto for_each_in_arena = [&](const auto& visit) {
    for (const int buffer : routine.entry.buffers) {
      const int slot = executable_.buffers[buffer].slot;
      if (executable_.slots[slot].home == Home::kArena) visit(slots_[slot], views_[buffer]);
    }
  };
  for_each_in_arena([](SlotState& slot, const TensorView&) { slot.size = 0, slot.data = nullptr; });
  int64_t total = 0;
  for_each_in_arena([&](SlotState& slot, const TensorView& view) {
    const size_t size = round_up(static_cast<int64_t>(view.byte_size()), kAlignment);
    if (size <= slot.size) return;
    total = checked_add(total, static_cast<int64_t>(size - std::exchange(slot.size, size)));
  });

  if (!state.arena || static_cast<size_t>(total) > state.arena_size) {
    // If this throws, the next request must come here again.
    state.entry.is_current = false;
    state.arena.reset();
    state.arena = loaded_.device->allocate(total);
    state.arena_size = total;
    state.entry.is_current = true;
  }
  state.arena_used = total;
  std::byte* next = state.arena.get();
  for_each_in_arena([&](SlotState& slot, const TensorView&) {
    if (!slot.data) slot.data = std::exchange(next, next + slot.size);
  });
}

void Context::allocate_outputs(const Instruction& instruction) {
  for (const int output : instruction.outputs) {
    const int index = executable_.buffers[output].slot;
    const Home home = executable_.slots[index].home;
    SlotState& slot = slots_[index];
    if (home == Home::kPool)
      slot.recent_need = std::max(slot.recent_need, views_[output].byte_size());
    if (home == Home::kResult && !slot.result) {
      const TensorView& view = views_[output];
      const bool fits = slot.offered && elements_of(*slot.offered).dtype == view.dtype &&
                        elements_of(*slot.offered).size == view.size;
      slot.result = fits ? *slot.offered : allocate_in(memory_, view.dtype, shapes_[output]);
      slot.data = elements_of(*slot.result).data;
    } else if (home == Home::kPool && (!slot.pooled || slot.size < views_[output].byte_size())) {
      // Spare room keeps a tensor that grows in a loop from being moved on each turn.
      const size_t size = std::max(views_[output].byte_size(), slot.size + slot.size / 2);
      if (queue_) queue_->keep(slot.pooled);
      slot.pooled.reset();
      slot.pooled = loaded_.device->allocate(size);
      slot.data = slot.pooled.get();
      slot.size = size;
    }
  }
}

TensorView Context::view(int buffer) const {
  const Buffer& described = executable_.buffers[buffer];
  void* data = slots_[described.slot].data;
  if (described.is_container)
    return {described.dtype, {}, 0, nullptr, static_cast<Container*>(data)};
  TensorView result = views_[buffer];
  result.data = data;
  return result;
}

}  // namespace kiln
