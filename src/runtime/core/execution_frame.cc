#include "runtime/core/execution_frame.h"

#include <algorithm>
#include <optional>

#include "common/package/footprint.h"
#include "kiln/interrupt.h"
#include "runtime/core/executor.h"
#include "runtime/core/inputs.h"

namespace kiln {
namespace {

Container to_container(const Datum& datum) {
  if (datum.kind() == Kind::kNone) return {};
  return Container(datum.kind() == Kind::kTensor ? std::vector{on_host(datum).tensor()}
                                                 : datum.items());
}

/// Copies, since the items may be the caller's inputs, or constants.
Datum to_sequence(const Container& container) {
  if (!container.has_value()) return {};
  std::vector<Tensor> items;
  for (const Tensor& item : container.items()) items.push_back(item.clone());
  return {Kind::kSequence, std::move(items)};
}

Datum with_kind(const Datum& datum, Kind kind) {
  if (datum.kind() == Kind::kNone || datum.kind() == kind) return datum;
  return kind == Kind::kTensor ? Datum(datum.items().at(0)) : Datum(kind, datum.items());
}

const Datum* memory_for(const RunControl& control, size_t output) {
  const bool is_given = !control.outputs.empty() && control.outputs[output].kind() == Kind::kTensor;
  return is_given ? &control.outputs[output] : nullptr;
}

/// Where an output goes that was computed in `source`.
DeviceMemory* destination_of(const RunControl& control, size_t output, DeviceMemory* source) {
  if (const Datum* memory = memory_for(control, output)) return memory_of(*memory);
  return control.stays && (*control.stays)[output] ? source : control.destination;
}

/// The tensor whose elements the view has, or null.
const Datum* find_viewed(const std::vector<Datum>& tensors, const TensorView& view) {
  const auto found = std::ranges::find_if(tensors, [&](const Datum& tensor) {
    const TensorView own = elements_of(tensor);
    return own.data == view.data && own.dtype == view.dtype && own.size == view.size;
  });
  return found == tensors.end() ? nullptr : &*found;
}

/// Queues a copy to the host: to `memory`, if there is one and it fits.
Datum download(const TensorView& result, const Datum* memory, DeviceQueue& queue) {
  const bool fits = memory && std::ranges::equal(elements_of(*memory).shape, result.shape);
  Datum copy = fits ? *memory : allocate_in(nullptr, result.dtype, result.shape);
  queue.read(elements_of(copy).data, result.data, result.byte_size());
  return copy;
}

}  // namespace

ExecutionFrame::ExecutionFrame(const LoadedProgram& loaded)
    : loaded_(loaded),
      plan_(loaded.plan),
      values_(loaded.program.inputs.size() + plan_.reads.size()) {
  int layers = 0;
  for (int i = 0; i < std::ssize(plan_.calls); ++i) {
    const Routine& routine = loaded.calls[i]->executable.routines[0];
    CallState& state = calls_.emplace_back();
    state.first_result = static_cast<int>(values_.size());
    if (loaded.program.role == Program::Role::kMain) state.first_layer = layers;
    layers += static_cast<int>(routine.instructions.size());
    values_.resize(values_.size() + routine.results.size());
    state.reads_elements = reads_elements(loaded.calls[i]->executable);
  }
  for (const int value : plan_.written) values_[value].readers = 1;
  is_shared_.resize(plan_.outputs.size());
  for (size_t i = plan_.outputs.size(); i-- > 0;) {
    is_shared_[i] = std::exchange(values_[plan_.outputs[i]].readers, 1) == 1;
  }
  for (const Call& call : plan_.calls) {
    for (const int argument : call.arguments) ++values_[argument].readers;
  }
  for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
    Value& value = values_[plan_.outputs[i]];
    if (value.readers == 1) value.sole_output = i;
  }
  for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
    if (is_shared_[i]) values_[plan_.outputs[i]].sole_output = -1;
  }
}

std::vector<Datum> ExecutionFrame::run(std::span<const Datum> inputs, std::span<Datum> variables,
                                       const RunControl& control, Executor* executor) {
  const auto clean_up = [](ExecutionFrame* request) { request->clear(); };
  const std::unique_ptr<ExecutionFrame, decltype(clean_up)> guard(this, clean_up);
  // A run that stopped between two updates would leave the state half changed.
  std::optional<InterruptScope> uninterrupted;
  if (plan_.mutates) uninterrupted.emplace(nullptr);

  auto value = values_.begin();
  for (const Datum& input : inputs) value++->datum = &input;
  for (const int variable : plan_.reads) value++->datum = &variables[variable];
  for (Value& each : values_) each.unread = each.readers;
  executor ? executor->run(*this, control) : run_in_order(control);

  std::vector<Datum> outputs;
  outputs.reserve(plan_.outputs.size());
  for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
    outputs.push_back(take_output(i, control));
  }
  for (size_t i = 0; i < plan_.writes.size(); ++i) {
    variables[plan_.writes[i]] = *values_[plan_.written[i]].datum;
  }
  return outputs;
}

void ExecutionFrame::run_in_order(const RunControl& control) {
  for (int index = 0; index < std::ssize(calls_); ++index) {
    const CallTarget target{plan_.calls[index].partition, loaded_.calls[index].get()};
    std::unique_ptr<Context>& context = calls_[index].context;
    if (!context) context = std::make_unique<Context>(*target.loaded);
    run_call(index, target, *context, control, false);
    calls_[index].copies.clear();
    release_arguments(index);
    // Other programs run seldom, and their working memory is not worth keeping.
    if (loaded_.program.role != Program::Role::kMain) context.reset();
  }
}

int64_t ExecutionFrame::run_at(int index, const CallTarget& target, Context& context,
                               const RunControl& control) {
  CallState& state = calls_[index];
  const auto leave = [&](Context* used) {
    used->finish();
    state.copies.clear();
  };
  const std::unique_ptr<Context, decltype(leave)> guard(&context, leave);
  run_call(index, target, context, control, true);

  int64_t bytes = context.held_bytes();
  for (size_t i = 0; i < state.arguments.size(); ++i) {
    const bool is_input = !loaded_.is_variable(plan_.calls[index].arguments[i]);
    if (is_input && state.reads_elements[i]) bytes += state.arguments[i].byte_size();
  }
  const size_t results = target.loaded->executable.routines[0].results.size();
  for (const Value& value : std::span(values_).subspan(state.first_result, results)) {
    if (value.owned && value.owned->kind() == Kind::kTensor)
      bytes += value.owned->tensor().byte_size();
  }
  return bytes;
}

void ExecutionFrame::release_arguments(int index) {
  for (const int argument : plan_.calls[index].arguments) {
    Value& value = values_[argument];
    if (--value.unread == 0) value.owned.reset();
  }
}

void ExecutionFrame::pass_arguments(int index, const LoadedExecutable& loaded, DeviceQueue* queue) {
  DeviceMemory* memory = loaded.device->memory();
  const Indices& arguments = plan_.calls[index].arguments;
  CallState& state = calls_[index];
  bool has_imports = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Datum& datum = *values_[arguments[i]].datum;
    const Buffer& buffer = loaded.executable.buffers[loaded.executable.routines[0].arguments[i]];
    // Reserving keeps the addresses that earlier arguments hold.
    if (buffer.is_container) {
      state.containers.reserve(arguments.size());
      Container& container = state.containers.emplace_back(to_container(datum));
      state.arguments.push_back({.dtype = buffer.dtype, .container = &container});
      continue;
    }
    const TensorView given = elements_of(datum);
    // A device can only pass strings on, so they stay in the host's memory.
    if (memory_of(datum) == memory || !state.reads_elements[i] || given.dtype == DType::kString) {
      has_imports |= state.reads_elements[i] && is_imported(datum);
      state.arguments.push_back(given);
      continue;
    }
    state.copies.reserve(arguments.size());
    const Datum& copy = state.copies.emplace_back(allocate_in(memory, given.dtype, given.shape));
    state.arguments.push_back(elements_of(copy));
    datum.is_on_device() ? copy_elements(datum, copy)
                         : queue->write(state.arguments.back().data, given.data, given.byte_size());
  }
  if (has_imports) queue->follow_imports();
}

void ExecutionFrame::run_call(int index, const CallTarget& target, Context& context,
                              const RunControl& control, bool vacates) {
  const LoadedExecutable& loaded = *target.loaded;
  DeviceQueue* queue = context.queue();
  CallState& state = calls_[index];
  std::optional<Recorder> recorder;
  try {
    pass_arguments(index, loaded, queue);
    for (size_t i = 0; i < control.outputs.size(); ++i) {
      const size_t result = plan_.outputs[i] - state.first_result;
      if (memory_for(control, i) && !is_shared_[i] &&
          result < loaded.executable.routines[0].results.size()) {
        context.offer_result_memory(static_cast<int>(result), control.outputs[i]);
      }
    }
    if (control.trace) recorder.emplace(*control.trace, queue);
    const Observers observers{plan_.mutates ? nullptr : control.interrupt,
                              recorder ? &*recorder : nullptr, state.first_layer};
    take_results(index, context.run(state.arguments, observers, control.batch), context, control,
                 vacates);
  } catch (...) {
    // An error that the device still holds is the earlier one, and must not reach the next run.
    if (queue) queue->wait();
    throw;
  }
  if (queue) queue->wait();
  if (recorder) recorder->finish(loaded_.contents.partitions[target.partition].device);
}

void ExecutionFrame::take_results(int index, std::span<const TensorView> results, Context& context,
                                  const RunControl& control, bool vacates) {
  const CallState& state = calls_[index];
  DeviceQueue* queue = context.queue();
  const auto take = [&](int i, int output) {
    const TensorView& result = results[i];
    if (result.container) return to_sequence(*result.container);
    if (!queue || result.dtype == DType::kString) return context.take_result(i);
    if (output >= 0 && !destination_of(control, output, loaded_.calls[index]->device->memory()))
      return download(result, memory_for(control, output), *queue);
    if (vacates) return download(result, nullptr, *queue);
    // Nothing writes to an argument, so a weight that a load program uploads needs no second copy.
    const Datum* upload =
        loaded_.program.role == Program::Role::kLoad ? find_viewed(state.copies, result) : nullptr;
    return upload ? reshaped(*upload, result.shape) : context.take_result(i);
  };
  for (int i = 0; i < std::ssize(results); ++i) {
    Value& value = values_[state.first_result + i];
    value.datum = &value.owned.emplace(take(i, value.sole_output));
  }
}

Datum ExecutionFrame::take_output(int index, const RunControl& control) {
  const Anchor& anchor = loaded_.contents.anchors[loaded_.program.outputs[index]];
  Value& value = values_[plan_.outputs[index]];
  const bool is_own = value.owned && !is_shared_[index];
  Datum output = is_own ? *std::move(value.owned) : *value.datum;
  if (output.kind() != anchor.kind) output = with_kind(output, anchor.kind);
  if (const Datum* memory = memory_for(control, index)) {
    fill_output_memory(anchor.name, *memory, output);
    return *memory;
  }
  if (output.kind() == Kind::kTensor && anchor.dtype != DType::kString) {
    DeviceMemory* destination = destination_of(control, index, memory_of(output));
    if (destination != memory_of(output)) return copy_to(destination, output);
  }
  if (!is_own) return output.clone();
  return output;
}

void ExecutionFrame::clear() {
  for (CallState& state : calls_) {
    if (state.context) state.context->finish();
    state.arguments.clear();
    state.containers.clear();
    state.copies.clear();
  }
  for (Value& value : values_) {
    value.owned.reset();
    value.datum = nullptr;
  }
}

}  // namespace kiln
