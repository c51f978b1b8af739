#include "runtime/serving/stream_state.h"

#include <algorithm>
#include <utility>

#include "common/base/device_memory.h"
#include "common/base/error.h"
#include "runtime/core/inputs.h"
#include "runtime/serving/named_data.h"
#include "runtime/serving/static_cache.h"

namespace kiln::serving {
namespace {

bool can_feed(const Anchor& output, const Anchor& input) {
  const auto fits = [](const Axis& a, const Axis& b) {
    return a.size == b.size || a.size == Axis::kDynamic || b.size == Axis::kDynamic;
  };
  return output.kind == input.kind && output.dtype == input.dtype &&
         (output.optional || output.rank_varies || input.optional ||
          std::ranges::equal(output.shape, input.shape, fits));
}

}  // namespace

StreamState::StreamState(Package package, const std::vector<Anchor>& unfrozen,
                         const std::map<std::string, std::string>& feedback, const NamedData& state)
    : package_(std::move(package)), inputs_(unfrozen), is_kept_(package_.outputs().size()) {
  const auto find_carried = [&](const std::string& input) {
    return std::ranges::find(carried_, index_of(package_.inputs(), input, "input"),
                             &Carried::input);
  };
  for (const auto& [from, to] : feedback) {
    const size_t output = index_of(package_.outputs(), from, "output");
    inputs_[index_of(inputs_, to, "input")].optional = true;
    const size_t input = index_of(package_.inputs(), to, "input");
    if (!can_feed(package_.outputs()[output], package_.inputs()[input])) {
      fail("output '{}' cannot feed input '{}', since their types or shapes differ", from, to);
    }
    if (find_carried(to) != carried_.end()) fail("more than one output feeds input '{}'", to);
    carried_.push_back({output, input});
    is_kept_[output] = true;
  }
  for (const auto& [name, value] : state) {
    const auto carried = find_carried(name);
    if (carried == carried_.end()) fail("the state has input '{}', which no output feeds", name);
    check_input(package_.inputs()[carried->input], value);
    carried->value = without_views(value);
  }
  step_ = DecoderStep::of(package_);
  if (step_ && step_->feedback() != feedback) step_.reset();
  if (step_) paged_.emplace(*step_);
}

void StreamState::move_to_pages() {
  std::vector<Datum> inputs(package_.inputs().size());
  for (const Carried& carried : carried_) inputs[carried.input] = on_host(carried.value);
  paged_->load(inputs);
  for (Carried& carried : carried_) carried.value = {};
}

void StreamState::move_to_tensors() {
  const std::vector<Datum> inputs = paged_->tensors();
  for (Carried& carried : carried_) carried.value = inputs[carried.input];
  paged_->unload();
}

void StreamState::own_state() {
  if (owns_state_) return;
  for (Carried& carried : carried_) carried.value = carried.value.clone();
  owns_state_ = true;
}

bool StreamState::is_plain(std::span<const Datum> inputs, const RunOptions& options) const {
  const auto is_given = [&](const Carried& carried) {
    return inputs[carried.input].kind() != Kind::kNone;
  };
  const auto is_kept = [&](const auto& given) {
    return is_kept_[index_of(package_.outputs(), given.first, "output")];
  };
  return std::ranges::none_of(carried_, is_given) && std::ranges::none_of(options.outputs, is_kept);
}

std::vector<Datum> StreamState::with_state(std::span<const Datum> inputs,
                                           const RunOptions& options) const {
  std::vector<Datum> completed(inputs.begin(), inputs.end());
  for (const Carried& carried : carried_) {
    const std::string& output = package_.outputs()[carried.output].name;
    if (options.outputs.contains(output) || options.device_outputs.contains(output)) {
      fail("output '{}' stays in the stream, so it cannot go to the caller's memory", output);
    }
    Datum& input = completed[carried.input];
    if (input.kind() == Kind::kNone) input = carried.value;
    if (const Anchor& anchor = package_.inputs()[carried.input];
        input.kind() == Kind::kNone && !anchor.optional) {
      fail("input '{}' is missing, and the stream has no state for it yet", anchor.name);
    }
  }
  return completed;
}

std::vector<Datum> StreamState::step(std::span<const Datum> inputs, const RunOptions& options,
                                     Run run, RunStep run_step) {
  const std::scoped_lock lock(mutex_);
  const bool may_step = step_ && is_plain(inputs, options);
  if (may_step && paged_->suits(inputs, options)) {
    if (!paged_->is_loaded()) move_to_pages();
    return paged_->step(inputs, options, run_step);
  }
  if (paged_ && paged_->is_loaded()) move_to_tensors();

  const std::vector<Datum> completed = with_state(inputs, options);
  std::vector<Datum> outputs;
  if (const auto lengths =
          may_step ? static_cache_lengths(*step_, completed, options) : std::nullopt) {
    own_state();
    outputs =
        append_to_static_cache(*step_, with_state(inputs, options), *lengths, options, run_step);
  } else {
    outputs = run(completed);
    owns_state_ = false;
    if (paged_) paged_->note_run(completed, outputs);
  }
  for (Carried& carried : carried_) carried.value = std::exchange(outputs[carried.output], {});
  return outputs;
}

NamedData StreamState::values() const {
  const std::scoped_lock lock(mutex_);
  const bool is_paged = paged_ && paged_->is_loaded();
  const std::vector<Datum> inputs = is_paged ? paged_->tensors() : std::vector<Datum>();
  NamedData values;
  for (const Carried& carried : carried_) {
    const Datum& value = is_paged ? inputs[carried.input] : carried.value;
    if (value.kind() != Kind::kNone)
      values.emplace(package_.inputs()[carried.input].name,
                     owns_state_ && !is_paged ? value.clone() : on_host(value));
  }
  return values;
}

}  // namespace kiln::serving
