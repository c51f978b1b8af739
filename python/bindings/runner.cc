#include "kiln/runner.h"

#include "common.h"
#include "data.h"

namespace kiln::python {
namespace {

/// A runner, and its anchors' names as Python strings, so that a run converts and hashes none.
class DictRunner {
 public:
  DictRunner(nb::handle source, int threads)
      : runner_(to_package(source), {.threads = threads}),
        input_names_(names_of(runner_.package().inputs())),
        output_names_(names_of(runner_.package().outputs())) {}

  nb::dict run(nb::handle feeds) const {
    Borrowed borrowed;
    const std::vector<Datum> inputs = read_inputs(as_dict(feeds), borrowed);
    const std::vector<Datum> outputs = without_gil([&] { return runner_.run_in_order(inputs); });
    nb::dict result;
    for (size_t i = 0; i < outputs.size(); ++i) result[output_names_[i]] = to_object(outputs[i]);
    return result;
  }

  const Runner& runner() const { return runner_; }

 private:
  static std::vector<nb::object> names_of(const std::vector<Anchor>& anchors) {
    std::vector<nb::object> names;
    names.reserve(anchors.size());
    for (const Anchor& anchor : anchors) {
      PyObject* name = to_str(anchor.name).release().ptr();
      PyUnicode_InternInPlace(&name);
      names.push_back(nb::steal(name));
    }
    return names;
  }

  static nb::dict as_dict(nb::handle feeds) {
    if (PyDict_CheckExact(feeds.ptr())) return nb::borrow<nb::dict>(feeds);
    if (!nb::hasattr(feeds, "keys")) {
      throw Error("expected a dict of inputs by name, but got " + class_name(feeds));
    }
    nb::dict copy;
    copy.update(feeds);
    return copy;
  }

  std::vector<Datum> read_inputs(const nb::dict& feeds, Borrowed& borrowed) const {
    const std::vector<Anchor>& anchors = runner_.package().inputs();
    std::vector<Datum> inputs(anchors.size());
    borrowed.reserve(anchors.size());
    size_t found = 0;
    bool complete = true;
    for (size_t i = 0; i < anchors.size(); ++i) {
      const nb::object value = feeds.get(input_names_[i], nb::handle());
      if (value.is_valid()) {
        inputs[i] = to_datum(value, anchors[i], borrowed);
        ++found;
      } else if (!anchors[i].optional) {
        complete = false;
      }
    }
    if (!complete || found != feeds.size()) refuse_names(feeds);
    return inputs;
  }

  /// Has the runner say what is wrong with the names, in the words that it has for C++ callers.
  [[noreturn]] void refuse_names(const nb::dict& feeds) const {
    NamedData names;
    for (const auto [name, value] : feeds) {
      if (PyUnicode_Check(name.ptr())) names.emplace(to_string(name), Tensor());
    }
    if (names.size() == feeds.size()) runner_.order_inputs(names);
    throw Error("the names of inputs must be strings");
  }

  Runner runner_;
  std::vector<nb::object> input_names_;
  std::vector<nb::object> output_names_;
};

}  // namespace

void bind_runner(nb::module_& module) {
  nb::class_<DictRunner>(module, "Runner", "Runs a package. Threads may share one.")
      .def(nb::init<nb::handle, int>(), "package"_a, "threads"_a = 0)
      .def("run", &DictRunner::run, "feeds"_a)
      .def(
          "save_checkpoint",
          [](const DictRunner& self, nb::handle file) {
            const Path path = to_path(file);
            without_gil([&] { self.runner().save_checkpoint(path); });
          },
          "file"_a)
      .def_prop_ro("package", [](const DictRunner& self) { return self.runner().package(); })
      .def_prop_ro("threads", [](const DictRunner& self) { return self.runner().threads(); });
}

}  // namespace kiln::python
