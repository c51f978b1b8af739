#include "kiln/session.h"

#include <algorithm>
#include <cmath>

#include "common.h"
#include "data.h"

namespace kiln::python {
namespace {

using Wait = std::chrono::nanoseconds;

/// None and infinity are forever.
Wait to_wait(nb::handle seconds) {
  constexpr double kLongest = 1e9;
  const double value = seconds.is_none() ? INFINITY : nb::cast<double>(seconds);
  if (std::isnan(value) || value < 0) throw Error("a timeout cannot be negative");
  return value > kLongest ? Wait::max() : duration_cast<Wait>(std::chrono::duration<double>(value));
}

/// A copy, since a session reads it later, and without the GIL.
Datum to_owned_datum(nb::handle value, const Anchor& anchor) {
  Borrowed borrowed;
  return to_datum(value, anchor, borrowed).clone();
}

Program::Role to_role(nb::handle name) {
  using enum Program::Role;
  for (const Program::Role role : {kLoad, kMain, kSave}) {
    if (to_string(name) == role_name(role)) return role;
  }
  throw Error("a flow is 'load', 'main' or 'save', and not '" + to_string(name) + "'");
}

/// Has the session's own dictionary own a callback, where the garbage collector sees any cycle.
nb::handle kept(nb::handle session, const nb::callable& callback) {
  session.attr("__dict__").attr("setdefault")("_callbacks", nb::list()).attr("append")(callback);
  return callback;
}

int bind_inputs(nb::pointer_and_handle<Session> self, const AnchorFilter& filter,
                const nb::callable& callback) {
  return self.p->bind_inputs(filter, [call = kept(self.h, callback)](const Anchor& anchor) {
    const nb::gil_scoped_acquire gil;
    return to_owned_datum(call(Anchor(anchor)), anchor);
  });
}

int bind_outputs(nb::pointer_and_handle<Session> self, const AnchorFilter& filter,
                 const nb::callable& callback) {
  return self.p->bind_outputs(
      filter, [call = kept(self.h, callback)](const Anchor& anchor, const Datum& value) {
        const nb::gil_scoped_acquire gil;
        call(Anchor(anchor), to_object(value));
      });
}

void push(const AnchorQueue& queue, nb::handle value, nb::handle timeout) {
  const Datum datum = to_owned_datum(value, queue.anchor());
  const Wait wait = to_wait(timeout);
  if (without_gil([&] { return queue.push(datum, wait); })) return;
  throw Error(queue.is_closed() ? "the queue is closed" : "the queue is full");
}

std::optional<Datum> pop(const AnchorQueue& queue, Wait wait) {
  return without_gil([&] { return queue.pop(wait); });
}

void bind_queue(nb::module_& module) {
  nb::class_<AnchorQueue>(module, "AnchorQueue", "Values on their way to or from one anchor.")
      .def("push", &push, "value"_a.none(), "timeout"_a = nb::none())
      .def(
          "pop",
          [](const AnchorQueue& self, nb::handle timeout) {
            if (const auto value = pop(self, to_wait(timeout))) return to_object(*value);
            throw Error(self.is_closed() ? "the queue is closed" : "the queue is empty");
          },
          "timeout"_a = nb::none())
      .def("__iter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__next__",
           [](const AnchorQueue& self) {
             if (const auto value = pop(self, Wait::max())) return to_object(*value);
             throw nb::stop_iteration();
           })
      .def("close", &AnchorQueue::close);
}

void bind_filter(nb::module_& module) {
  using Filter = AnchorFilter;
  nb::class_<Filter>(module, "AnchorFilter", "Chooses some of a session's anchors.")
      .def_static("all", &Filter::all)
      .def_static(
          "by_name", [](nb::handle name) { return Filter::by_name(to_string(name)); }, "name"_a)
      .def_static(
          "by_program", [](nb::handle name) { return Filter::by_program(to_string(name)); },
          "name"_a)
      .def_static(
          "by_flow", [](nb::handle role) { return Filter::by_flow(to_role(role)); }, "role"_a)
      .def_static("unassigned", &Filter::unassigned)
      .def(
          "__and__", [](const Filter& a, const Filter& b) { return a & b; }, nb::is_operator())
      .def(
          "__or__", [](const Filter& a, const Filter& b) { return a | b; }, nb::is_operator())
      .def("__invert__", [](const Filter& a) { return ~a; });
}

void make_manager(DeviceManager* self, const nb::iterable& visible, int host_devices) {
  const DeviceManagerOptions options{to_strings(visible), host_devices};
  new (self) DeviceManager(without_gil([&] { return DeviceManager(options); }));
}

DeviceLease acquire(const DeviceManager& manager, const Package& package, nb::handle timeout) {
  const Wait wait = to_wait(timeout);
  return without_gil([&] { return manager.acquire(package, wait); });
}

void bind_devices(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo", "One device of this machine.")
      .def("__repr__", shows("name backend description memory_bytes"))
      .def_prop_ro("name", [](const DeviceInfo& self) { return to_str(self.name); })
      .def_prop_ro("backend", [](const DeviceInfo& self) { return to_str(self.backend); })
      .def_prop_ro("description", [](const DeviceInfo& self) { return to_str(self.description); })
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes)
      .def_prop_ro("fast_precisions",
                   [](const DeviceInfo& self) {
                     nb::list names;
                     for (const DType dtype : self.fast_precisions)
                       names.append(to_str(dtype_name(dtype)));
                     return names;
                   })
      .def_ro("threads", &DeviceInfo::threads);
  nb::class_<DeviceLease>(module, "DeviceLease", "Devices that are the holder's alone.")
      .def_prop_ro("devices", [](const DeviceLease& self) {
        nb::dict devices;
        for (const auto& [name, info] : self.devices()) devices[to_str(name)] = DeviceInfo(info);
        return devices;
      });
  nb::class_<DeviceManager>(module, "DeviceManager", "Hands each device to one holder at a time.")
      .def("__init__", &make_manager, nb::kw_only(), "visible"_a = nb::tuple(),
           "host_devices"_a = 1)
      .def_prop_ro("devices", [](const DeviceManager& self) { return to_list(self.devices()); })
      .def_prop_ro("free_devices",
                   [](const DeviceManager& self) { return to_list(self.free_devices()); })
      .def("acquire", &acquire, "package"_a, "timeout"_a.none() = 0);
}

void make_session(Session* self, nb::handle source, int threads, const DeviceLease* devices,
                  const Trace* trace, nb::handle plugins) {
  SessionOptions options{.threads = threads, .plugins = to_paths(plugins)};
  if (devices) options.devices = *devices;
  if (trace) options.trace = *trace;
  const Package package = to_package(source);
  without_gil([&] { new (self) Session(package, options); });
}

bool run(Session& session, nb::handle program) {
  const std::string name = to_string(program);
  return without_gil([&] { return session.run(name); });
}

bool run_flow(Session& session, nb::handle name) {
  const Program::Role role = to_role(name);
  return without_gil([&] { return session.run_flow(role); });
}

}  // namespace

void bind_session(nb::module_& module) {
  bind_queue(module);
  bind_filter(module);
  bind_devices(module);
  nb::class_<Session>(module, "Session",
                      "Runs programs, with anchors bound to callbacks or queues.",
                      nb::dynamic_attr())
      .def("__init__", &make_session, "package"_a, nb::kw_only(), "threads"_a = 0,
           "devices"_a = nb::none(), "trace"_a = nb::none(), "plugins"_a = nb::none())
      .def("bind_inputs", &bind_inputs, "anchors"_a, "callback"_a)
      .def("bind_outputs", &bind_outputs, "anchors"_a, "callback"_a)
      .def("bind_empty", &Session::bind_empty, "anchors"_a)
      .def("skip", &Session::skip, "anchors"_a)
      .def(
          "input_queue",
          [](Session& self, nb::handle name, int depth) {
            return self.input_queue(to_string(name), depth);
          },
          "name"_a, "depth"_a = 16)
      .def(
          "output_queue",
          [](Session& self, nb::handle name, int depth) {
            return self.output_queue(to_string(name), depth);
          },
          "name"_a, "depth"_a = 16)
      .def("run", &run, "program"_a)
      .def("run_flow", &run_flow, "role"_a)
      .def("stop", &Session::stop)
      .def_prop_ro("package", [](const Session& self) { return self.package(); });
}

}  // namespace kiln::python
