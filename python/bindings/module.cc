// The extension `tensorkiln._core`. Its types and documentation are in `_core.pyi`.

#include "arrays.h"
#include "common.h"
#include "text.h"

namespace kiln::python {

// Each is defined in the file of its name.
void bind_package(nb::module_& module);
void bind_blob(nb::module_& module);
void bind_device_tensor(nb::module_& module);
void bind_trace(nb::module_& module);
void bind_session(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_gradients(nb::module_& module);
void bind_quantize(nb::module_& module);
void bind_partition(nb::module_& module);
void bind_runner(nb::module_& module);
void bind_generator(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_tune(nb::module_& module);

namespace {

nb::object message_of(const Error& error) {
  const std::string_view text = error.what();
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void translate_error(const std::exception_ptr& exception, void* python_type) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object message = message_of(error);
    if (message.is_valid()) PyErr_SetObject(static_cast<PyObject*>(python_type), message.ptr());
  }
}

void translate_needs(const std::exception_ptr& exception, void* python_type) {
  try {
    std::rethrow_exception(exception);
  } catch (const NeedsSpecialization& error) {
    auto* type = static_cast<PyObject*>(python_type);
    const nb::object raised = nb::handle(type)(message_of(error));
    raised.attr("values") = to_list(error.needs.values);
    raised.attr("shapes") = to_list(error.needs.shapes);
    raised.attr("ignore_axis_names") = error.needs.ignore_axis_names;
    PyErr_SetObject(type, raised.ptr());
  }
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
  const nb::object needs = checked(PyErr_NewExceptionWithDoc(
      "tensorkiln.NeedsSpecialization", "Kiln must know more about the inputs, and compile again.",
      error.ptr(), nullptr));
  module.attr("NeedsSpecialization") = needs;
  nb::register_exception_translator(&translate_needs, needs.inc_ref().ptr());

  bind_package(module);
  bind_blob(module);
  bind_device_tensor(module);
  bind_trace(module);
  bind_session(module);
  bind_compile(module);
  bind_gradients(module);
  bind_quantize(module);
  bind_partition(module);
  bind_runner(module);
  bind_generator(module);
  bind_profile(module);
  bind_tune(module);
  module.attr("__version__") = KILN_VERSION;
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_core, module) { kiln::python::bind(module); }
