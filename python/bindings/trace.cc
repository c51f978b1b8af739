#include "kiln/trace.h"

#include "common.h"

namespace kiln::python {
namespace {

/// A context manager.
struct OpenSpan {
  Trace trace;
  std::string name;
  std::shared_ptr<Trace::Span> span;
};

}  // namespace

void bind_trace(nb::module_& module) {
  nb::class_<OpenSpan>(module, "_Span")
      .def("__enter__",
           [](OpenSpan& self) {
             // NOLINTNEXTLINE(modernize-make-shared): a span cannot be moved.
             self.span.reset(new Trace::Span(self.trace.span(self.name)));
           })
      .def("__exit__", [](OpenSpan& self, const nb::args&) { self.span.reset(); });

  const TraceOptions defaults;
  nb::class_<Trace>(module, "Trace", "Collects timed events from any number of threads.")
      .def(
          "__init__",
          [](Trace* self, bool instructions, bool user_events, size_t max_events) {
            new (self) Trace({instructions, user_events, max_events});
          },
          nb::kw_only(), "instructions"_a = defaults.instructions,
          "user_events"_a = defaults.user_events, "max_events"_a = defaults.max_events)
      .def(
          "mark", [](const Trace& self, nb::handle name) { self.mark(to_string(name)); }, "name"_a)
      .def(
          "span",
          [](const Trace& self, nb::handle name) { return OpenSpan{self, to_string(name)}; },
          "name"_a)
      .def_prop_ro("dropped", &Trace::dropped)
      .def("clear", &Trace::clear)
      .def("json",
           [](const Trace& self) { return to_str(without_gil([&] { return self.json(); })); })
      .def(
          "save",
          [](const Trace& self, nb::handle file) {
            const Path path = to_path(file);
            without_gil([&] { self.save(path); });
          },
          "file"_a);
}

}  // namespace kiln::python
