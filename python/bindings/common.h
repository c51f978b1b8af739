#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <string>
#include <vector>

#include "gil.h"
#include "kiln/compiler.h"
#include "text.h"

// What the files that each bind one part of the module share.

namespace kiln::python {

using nb::literals::operator""_a;
using Path = std::filesystem::path;

template <class Item>
nb::list to_list(const std::vector<Item>& items) {
  nb::list list;
  for (const Item& item : items) list.append(nb::cast(item, nb::rv_policy::copy));
  return list;
}

nb::list to_list(const std::vector<std::string>& names);

/// Such as "Layer(node='a', kernel='b')", for the attributes "node kernel".
nb::object show(nb::handle self, const char* attributes);

/// A `__repr__` that calls `show`.
inline auto shows(const char* attributes) {
  return [attributes](nb::handle self) { return show(self, attributes); };
}

/// Takes one string or an iterable of them.
std::vector<std::string> to_strings(nb::handle value);

/// Throws unless `mapping` has keys. `what` names its values for the message.
nb::dict as_dict(nb::handle mapping, const char* what);

Path to_path(nb::handle value);

/// Takes None, one path or an iterable of them.
std::vector<Path> to_paths(nb::handle value);

/// Takes a path, or the `bytes` of a model, which the result refers to.
ModelSource to_model(nb::handle value);

std::vector<Blob> to_blobs(const nb::iterable& items);

/// The fields of ONNX Runtime's `ModelMetadata`.
nb::dict to_dict(const ModelMetadata& metadata);

/// Takes a `Package`, a path or several paths.
Package to_package(nb::handle source);

/// A copy of whatever `numpy.asarray` takes. `subject` begins the message of any error.
Tensor to_owned_tensor(const std::string& subject, nb::handle value);

}  // namespace kiln::python
