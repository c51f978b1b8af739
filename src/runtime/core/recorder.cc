#include "runtime/core/recorder.h"

#include <array>

#include "common/op_defs/trace.h"

namespace kiln {
namespace {

using Event = Trace::Event;

bool is_trace_point(const Instruction& instruction) {
  return instruction.kernel == TracePoint::kName;
}

Event event_of(const Instruction& instruction) {
  if (!is_trace_point(instruction)) {
    const std::string& node = instruction.node_name;
    return {node.empty() ? instruction.kernel : node, instruction.kernel};
  }
  // In the order of `TracePoint::Phase`.
  static constexpr std::array kPhases = {Event::Phase::kInstant, Event::Phase::kBegin,
                                         Event::Phase::kEnd};
  const auto point = from_attributes<TracePoint>(instruction.attributes);
  return {point.label, "user", kPhases.at(static_cast<size_t>(point.phase))};
}

}  // namespace

Recorder::Recorder(Trace trace, DeviceQueue* queue)
    : trace_(std::move(trace)),
      timeline_(queue ? queue->start_timeline() : std::make_unique<Timeline>()) {}

int Recorder::stamp() {
  if (!is_stamp_fresh_) timeline_->stamp(), ++stamps_;
  is_stamp_fresh_ = true;
  return stamps_ - 1;
}

void Recorder::begin(const Instruction& instruction, int layer) {
  const TraceOptions& options = trace_.options();
  const bool is_wanted = is_trace_point(instruction) ? options.user_events : options.instructions;
  // One more than fits, so that a long loop is bounded and the trace still shows a loss.
  const bool is_kept = is_wanted && records_.size() <= options.max_events;
  open_.push_back(is_kept ? static_cast<int>(records_.size()) : -1);
  if (is_kept)
    records_.push_back({&instruction, layer, stamp(), 0, static_cast<int>(open_.size()) - 1});
  if (!is_trace_point(instruction)) is_stamp_fresh_ = false;
}

void Recorder::end(FunctionRef<Event::Details()> describe) {
  const int index = open_.back();
  open_.pop_back();
  if (index < 0) return;
  records_[index].last_stamp = stamp();
  if (!trace_.options().details) return;
  records_[index].details = describe();
  is_stamp_fresh_ = false;
}

void Recorder::finish(const std::string& device_name) {
  const Timeline::Times times = timeline_->read();
  std::vector<Event> events;
  for (const Record& record : records_) {
    Event& event = events.emplace_back(event_of(*record.instruction));
    event.start = times.at(record.first_stamp);
    event.duration = times.at(record.last_stamp) - event.start;
    event.device = device_name;
    event.layer = record.layer;
    event.op_type = record.instruction->node_type;
    event.depth = record.depth;
    event.instruction = reinterpret_cast<uintptr_t>(record.instruction);
    event.details = record.details;
  }
  trace_.add(std::move(events));
}

}  // namespace kiln
