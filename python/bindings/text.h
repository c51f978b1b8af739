#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "kiln/error.h"

// Names and strings in a model are bytes, and need not be UTF-8. Python sees them as it sees file
// names: a byte that does not decode becomes a lone surrogate, and encodes back to itself.

namespace kiln::python {

namespace nb = nanobind;

/// Takes the result of a C API call that returns a new reference, or null on failure.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

/// Such as "list", for messages.
inline std::string class_name(nb::handle object) { return nb::inst_name(object).c_str(); }

inline nb::object to_str(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

/// Takes `str` or `bytes`.
inline std::string to_string(nb::handle text) {
  nb::object bytes = nb::borrow(text);
  if (PyUnicode_Check(text.ptr())) {
    bytes = nb::steal(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
    if (!bytes.is_valid()) {
      PyErr_Clear();
      throw Error("a string holds a surrogate that UTF-8 cannot encode");
    }
  } else if (!PyBytes_Check(text.ptr())) {
    throw Error("expected a string, but got " + class_name(text));
  }
  return {PyBytes_AsString(bytes.ptr()), static_cast<size_t>(PyBytes_Size(bytes.ptr()))};
}

}  // namespace kiln::python
