// The extension `tensorkiln._core`. Its types and documentation are in `_core.pyi`.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include "data.h"
#include "kiln/compiler.h"
#include "kiln/runner.h"
#include "text.h"

namespace kiln::python {
namespace {

using nb::literals::operator""_a;
using Path = std::filesystem::path;

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

void translate_error(const std::exception_ptr& exception, void* python_type) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
    if (message.is_valid()) PyErr_SetObject(static_cast<PyObject*>(python_type), message.ptr());
  }
}

Path to_path(nb::handle value) {
  Path path;
  if (nb::try_cast(value, path)) return path;
  throw nb::type_error(("expected a path, but got " + class_name(value)).c_str());
}

Package load_package(nb::handle files) {
  std::vector<Path> paths;
  if (PySequence_Check(files.ptr()) && !PyUnicode_Check(files.ptr()) &&
      !PyBytes_Check(files.ptr())) {
    for (const nb::handle file : files) paths.push_back(to_path(file));
  } else {
    paths.push_back(to_path(files));
  }
  return without_gil([&] { return Package::load(paths); });
}

Tensor to_frozen_tensor(const std::string& name, nb::handle value) {
  try {
    Borrowed borrowed;
    return to_tensor(value, borrowed).clone();
  } catch (const Error& error) {
    throw Error("frozen input '" + name + "': " + error.what());
  }
}

/// `model` is a serialized model if it is `bytes`, and otherwise a path.
Package compile_model(nb::handle model, nb::handle backend, const nb::dict& dims,
                      const nb::dict& input_shapes, const nb::dict& frozen_inputs,
                      bool favor_size) {
  CompileOptions options{.backend = to_string(backend), .favor_size = favor_size};
  for (const auto [name, size] : dims) options.dims[to_string(name)] = nb::cast<int64_t>(size);
  for (const auto [name, sizes] : input_shapes) {
    std::vector<int64_t>& shape = options.input_shapes[to_string(name)];
    for (const nb::handle size : sizes) {
      shape.push_back(size.is_none() ? Axis::kDynamic : nb::cast<int64_t>(size));
    }
  }
  for (const auto [key, value] : frozen_inputs) {
    const std::string name = to_string(key);
    options.frozen_inputs[name] = to_frozen_tensor(name, value);
  }
  if (PyBytes_Check(model.ptr())) {
    const auto bytes = nb::borrow<nb::bytes>(model);
    const std::span contents(static_cast<const std::byte*>(bytes.data()), bytes.size());
    return without_gil([&] { return compile_bytes(contents, options); });
  }
  const Path path = to_path(model);
  return without_gil([&] { return compile(path, options); });
}

/// A runner, and its anchors' names as Python strings, so that a run converts and hashes none.
class DictRunner {
 public:
  DictRunner(nb::handle source, int threads)
      : runner_(nb::isinstance<Package>(source) ? nb::cast<Package>(source) : load_package(source),
                {.threads = threads}),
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

const char* kind_name(Kind kind) {
  switch (kind) {
    case Kind::kSequence: return "sequence";
    case Kind::kMap: return "map";
    case Kind::kMapSequence: return "map_sequence";
    default: return "tensor";
  }
}

nb::object shape_of(const Anchor& anchor) {
  if (anchor.kind != Kind::kTensor) return nb::none();
  nb::list shape;
  for (const Axis& axis : anchor.shape) {
    shape.append(axis.size == Axis::kDynamic ? to_str(axis.name) : nb::int_(axis.size));
  }
  return nb::tuple(shape);
}

nb::object key_dtype_of(const Anchor& anchor) {
  const bool has_keys = anchor.kind == Kind::kMap || anchor.kind == Kind::kMapSequence;
  return has_keys ? to_str(dtype_name(anchor.key_dtype)) : nb::none();
}

template <class Item>
nb::list to_list(const std::vector<Item>& items) {
  nb::list list;
  for (const Item& item : items) list.append(nb::cast(item, nb::rv_policy::copy));
  return list;
}

void bind_anchor(nb::module_& module) {
  nb::class_<Anchor>(module, "Anchor", "An input or output of a package.")
      .def_prop_ro("name", [](const Anchor& self) { return to_str(self.name); })
      .def_prop_ro("kind", [](const Anchor& self) { return kind_name(self.kind); })
      .def_ro("optional", &Anchor::optional)
      .def_prop_ro("dtype", [](const Anchor& self) { return to_str(dtype_name(self.dtype)); })
      .def_prop_ro("key_dtype", &key_dtype_of)
      .def_prop_ro("shape", &shape_of)
      .def("__repr__", [](nb::handle self) {
        return nb::str(
                   "Anchor(name={0.name!r}, kind={0.kind!r}, dtype={0.dtype!r}, "
                   "shape={0.shape!r})")
            .format(self);
      });
}

void bind_package(nb::module_& module) {
  nb::class_<Layer>(module, "Layer", "One instruction of a package.")
      .def_prop_ro("node", [](const Layer& self) { return to_str(self.node); })
      .def_prop_ro("kernel", [](const Layer& self) { return to_str(self.kernel); })
      .def_prop_ro("type", [](const Layer& self) { return to_str(self.type); });
  nb::class_<Package>(module, "Package", "A compiled model.")
      .def_static("load", &load_package, "files"_a)
      .def("save", &Package::save, "file"_a, nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("inputs", [](const Package& self) { return to_list(self.inputs()); })
      .def_prop_ro("layers", [](const Package& self) { return to_list(self.layers()); })
      .def_prop_ro("outputs", [](const Package& self) { return to_list(self.outputs()); });
}

void bind_runner(nb::module_& module) {
  nb::class_<DictRunner>(module, "Runner", "Runs a package. Threads may share one.")
      .def(nb::init<nb::handle, int>(), "package"_a, "threads"_a = 0)
      .def("run", &DictRunner::run, "feeds"_a)
      .def_prop_ro("package", [](const DictRunner& self) { return self.runner().package(); })
      .def_prop_ro("threads", [](const DictRunner& self) { return self.runner().threads(); });
}

void bind(nb::module_& module) {
  // A runner that a global or a daemon thread still holds at exit is not a leak.
  nb::set_leak_warnings(false);
  import_numpy();

  const nb::object error = checked(PyErr_NewExceptionWithDoc(
      "tensorkiln.Error", "Bad input of any kind. The message names the thing and the cause.",
      nullptr, nullptr));
  module.attr("Error") = error;
  nb::register_exception_translator(&translate_error, error.inc_ref().ptr());

  bind_anchor(module);
  bind_package(module);
  bind_runner(module);
  module.def("compile", &compile_model);
  module.attr("__version__") = KILN_VERSION;
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_core, module) { kiln::python::bind(module); }
