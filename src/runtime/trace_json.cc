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
  if (event.layer >= 0) json["args"] = {{"layer", event.layer}};
  return json;
}

}  // namespace

std::string Trace::json() const {
  std::vector<Event> sorted = events();
  std::ranges::stable_sort(sorted, {}, &Event::start);
  Json list = Json::array();
  std::map<std::string, int> processes;
  for (const Event& event : sorted) {
    const int process = processes.emplace(event.device, processes.size() + 1).first->second;
    list.push_back(describe(event, process, sorted[0].start));
  }
  for (const auto& [device, process] : processes) {
    list.push_back({{"name", "process_name"},
                    {"ph", "M"},
                    {"pid", process},
                    {"args", {{"name", device.empty() ? "host" : "device " + device}}}});
  }
  const Json trace = {{"traceEvents", std::move(list)}, {"droppedEvents", dropped()}};
  // Bytes of a name that are not UTF-8 become U+FFFD.
  return trace.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace kiln
