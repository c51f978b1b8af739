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
  return Container(datum.kind() == Kind::kTensor ? std::vector{datum.tensor()} : datum.items());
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

/// The tensor whose elements the view has, or null.
const Tensor* find_viewed(const std::vector<Tensor>& tensors, const TensorView& view) {
  const auto found = std::ranges::find_if(tensors, [&](const Tensor& tensor) {
    return tensor.data() == view.data && tensor.dtype() == view.dtype && tensor.size() == view.size;
  });
  return found == tensors.end() ? nullptr : &*found;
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
}

std::vector<Datum> ExecutionFrame::run(std::span<const Datum> inputs, std::span<Resident> variables,
                                       const RunControl& control, Executor* executor) {
  const auto clean_up = [](ExecutionFrame* request) { request->clear(); };
  const std::unique_ptr<ExecutionFrame, decltype(clean_up)> guard(this, clean_up);
  // A run that stopped between two updates would leave the state half changed.
  std::optional<InterruptScope> uninterrupted;
  if (plan_.mutates) uninterrupted.emplace(nullptr);

  auto value = values_.begin();
  for (const Datum& input : inputs) value++->datum = &input;
  for (const int variable : plan_.reads) {
    value->datum = &variables[variable].datum;
    value++->device = variables[variable].device;
  }
  for (Value& each : values_) each.unread = each.readers;
  executor ? executor->run(*this, control) : run_in_order(control);

  std::vector<Datum> outputs;
  outputs.reserve(plan_.outputs.size());
  for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
    outputs.push_back(take_output(i, memory_for(control, i)));
  }
  for (size_t i = 0; i < plan_.writes.size(); ++i) {
    const Value& written = values_[plan_.written[i]];
    variables[plan_.writes[i]] = {*written.datum, written.device};
  }
  return outputs;
}

void ExecutionFrame::run_in_order(const RunControl& control) {
  for (int index = 0; index < std::ssize(calls_); ++index) {
    const CallTarget target{plan_.calls[index].partition, loaded_.calls[index].get()};
    std::unique_ptr<Context>& context = calls_[index].context;
    if (!context) context = std::make_unique<Context>(*target.loaded);
    run_call(index, target, *context, control);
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
  run_call(index, target, context, control);

  int64_t bytes = context.held_bytes();
  for (size_t i = 0; i < state.arguments.size(); ++i) {
    const bool is_input = !loaded_.is_variable(plan_.calls[index].arguments[i]);
    if (is_input && state.reads_elements[i]) bytes += state.arguments[i].byte_size();
  }
  const size_t results = target.loaded->executable.routines[0].results.size();
  for (Value& value : std::span(values_).subspan(state.first_result, results)) {
    if (!value.owned || value.owned->kind() != Kind::kTensor) continue;
    bytes += value.owned->tensor().byte_size();
    if (Device* device = std::exchange(value.device, nullptr)) {
      value.owned = to_host(*device, view_of(value.owned->tensor()));
    }
  }
  return bytes;
}

void ExecutionFrame::release_arguments(int index) {
  for (const int argument : plan_.calls[index].arguments) {
    Value& value = values_[argument];
    if (--value.unread == 0) value.owned.reset();
  }
}

void ExecutionFrame::pass_arguments(int index, const LoadedExecutable& loaded) {
  Device* device = loaded.device->shares_host_memory() ? nullptr : loaded.device.get();
  const Indices& arguments = plan_.calls[index].arguments;
  CallState& state = calls_[index];
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Value& value = values_[arguments[i]];
    const Buffer& buffer = loaded.executable.buffers[loaded.executable.routines[0].arguments[i]];
    // Reserving keeps the addresses that earlier arguments hold.
    if (buffer.is_container) {
      state.containers.reserve(arguments.size());
      Container& container = state.containers.emplace_back(to_container(*value.datum));
      state.arguments.push_back({.dtype = buffer.dtype, .container = &container});
    } else if (value.device == device || !state.reads_elements[i]) {
      state.arguments.push_back(view_of(value.datum->tensor()));
    } else {
      const Tensor& tensor = value.datum->tensor();
      const Tensor on_host = value.device ? to_host(*value.device, view_of(tensor)) : tensor;
      state.copies.reserve(arguments.size());
      state.copies.push_back(device ? to_device(*device, on_host) : on_host);
      state.arguments.push_back(view_of(state.copies.back()));
    }
  }
}

void ExecutionFrame::run_call(int index, const CallTarget& target, Context& context,
                              const RunControl& control) {
  const LoadedExecutable& loaded = *target.loaded;
  Device& device = *loaded.device;
  CallState& state = calls_[index];
  pass_arguments(index, loaded);
  for (size_t i = 0; i < control.outputs.size(); ++i) {
    const size_t result = plan_.outputs[i] - state.first_result;
    if (memory_for(control, i) && !is_shared_[i] &&
        result < loaded.executable.routines[0].results.size()) {
      context.offer_result_memory(static_cast<int>(result), control.outputs[i].tensor());
    }
  }
  std::optional<Recorder> recorder;
  if (control.trace) recorder.emplace(*control.trace, device);
  const Observers observers{plan_.mutates ? nullptr : control.interrupt,
                            recorder ? &*recorder : nullptr, state.first_layer};
  std::span<const TensorView> results;
  try {
    results = context.run(state.arguments, observers, control.batch);
  } catch (...) {
    // An error that the device still holds is the earlier one, and must not reach the next run.
    device.wait();
    throw;
  }
  device.wait();

  for (int i = 0; i < std::ssize(results); ++i) {
    Value& value = values_[state.first_result + i];
    const Container* container = results[i].container;
    value.device = container || device.shares_host_memory() ? nullptr : &device;
    if (container) {
      value.datum = &value.owned.emplace(to_sequence(*container));
    } else if (const Tensor* copy =
                   value.device ? find_viewed(state.copies, results[i]) : nullptr) {
      // As when a load program uploads a weight. Nothing writes to an argument, so it is shared.
      const IntsView shape = results[i].shape;
      value.datum = &value.owned.emplace(copy->reshaped({shape.begin(), shape.end()}));
    } else {
      value.datum = &value.owned.emplace(context.take_result(i));
    }
  }
  if (recorder) recorder->finish(loaded_.contents.partitions[target.partition].device);
}

Datum ExecutionFrame::take_output(int index, const Datum* memory) {
  const Anchor& anchor = loaded_.contents.anchors[loaded_.program.outputs[index]];
  Value& value = values_[plan_.outputs[index]];
  const auto take = [&]() -> Datum {
    if (value.device) return to_host(*value.device, view_of(value.datum->tensor()));
    if (value.owned && !is_shared_[index]) return *std::move(value.owned);
    return value.datum->clone();
  };
  Datum output = take();
  if (output.kind() != anchor.kind) output = with_kind(output, anchor.kind);
  if (memory) {
    fill_output_memory(anchor.name, memory->tensor(), output.tensor());
    output = *memory;
  }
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
