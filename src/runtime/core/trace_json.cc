#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "kiln/trace.h"

namespace kiln {
namespace {

using Json = nlohmann::json;

double microseconds(Trace::Clock::duration time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

Json describe(const Trace::Event& event, int process, Trace::Clock::time_point origin) {
  Json json = {{"name", event.name},
               {"cat", event.category},
               {"ph", std::string(1, static_cast<char>(event.phase))},
               {"ts", microseconds(event.start - origin)},
               {"pid", process},
               {"tid", event.thread}};
  if (event.phase == Trace::Event::Phase::kSpan) json["dur"] = microseconds(event.duration);
  if (event.layer >= 0) json["args"]["layer"] = event.layer;
  if (!event.op_type.empty()) json["args"]["op_type"] = event.op_type;
  return json;
}

}  // namespace

std::string Trace::json() const {
  std::vector<Event> sorted = events();
  std::ranges::stable_sort(sorted, {}, &Event::start);
  // Event by event: a tree of them all would be many times larger, and need memory to be freed.
  std::string list;
  const auto add = [&](const Json& event) {
    if (!list.empty()) list += ',';
    // Bytes of a name that are not UTF-8 become U+FFFD.
    list += event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::map<std::string, int> processes;
  for (const Event& event : sorted) {
    const int process = processes.emplace(event.device, processes.size() + 1).first->second;
    add(describe(event, process, sorted[0].start));
  }
  for (const auto& [device, process] : processes) {
    add({{"name", "process_name"},
         {"ph", "M"},
         {"pid", process},
         {"args", {{"name", device.empty() ? "host" : "device " + device}}}});
  }
  return R"({"droppedEvents":)" + std::to_string(dropped()) + R"(,"traceEvents":[)" +
         std::move(list) + "]}\n";
}

}  // namespace kiln
