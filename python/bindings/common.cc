#include "common.h"

#include <nanobind/stl/filesystem.h>

#include "arrays.h"

namespace kiln::python {

Path to_path(nb::handle value) {
  Path path;
  if (nb::try_cast(value, path)) return path;
  throw nb::type_error(("expected a path, but got " + class_name(value)).c_str());
}

Package to_package(nb::handle source) {
  if (nb::isinstance<Package>(source)) return nb::cast<Package>(source);
  std::vector<Path> paths;
  if (PySequence_Check(source.ptr()) && !PyUnicode_Check(source.ptr()) &&
      !PyBytes_Check(source.ptr())) {
    for (const nb::handle file : source) paths.push_back(to_path(file));
  } else {
    paths.push_back(to_path(source));
  }
  return without_gil([&] { return Package::load(paths); });
}

Tensor to_owned_tensor(const std::string& subject, nb::handle value) {
  try {
    Borrowed borrowed;
    return to_tensor(value, borrowed).clone();
  } catch (const Error& error) {
    throw Error(subject + ": " + error.what());
  }
}

}  // namespace kiln::python
