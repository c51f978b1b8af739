#include "common.h"

#include <nanobind/stl/filesystem.h>

#include "arrays.h"

namespace kiln::python {

nb::list to_list(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(to_str(name));
  return list;
}

nb::object show(nb::handle self, const char* attributes) {
  nb::list parts;
  for (const nb::handle name : nb::str(attributes).attr("split")()) {
    parts.append(nb::str("{}={!r}").format(name, nb::getattr(self, name)));
  }
  return nb::str("{}({})").format(self.type().attr("__name__"), nb::str(", ").attr("join")(parts));
}

std::vector<std::string> to_strings(nb::handle value) {
  if (PyUnicode_Check(value.ptr()) || PyBytes_Check(value.ptr())) return {to_string(value)};
  std::vector<std::string> strings;
  for (const nb::handle each : value) strings.push_back(to_string(each));
  return strings;
}

nb::dict as_dict(nb::handle mapping, const char* what) {
  if (PyDict_CheckExact(mapping.ptr())) return nb::borrow<nb::dict>(mapping);
  if (!nb::hasattr(mapping, "keys")) {
    throw Error(std::string("expected a dict of ") + what + " by name, but got " +
                class_name(mapping));
  }
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

Path to_path(nb::handle value) {
  Path path;
  if (nb::try_cast(value, path)) return path;
  throw nb::type_error(("expected a path, but got " + class_name(value)).c_str());
}

std::vector<Path> to_paths(nb::handle value) {
  if (value.is_none()) return {};
  const bool is_text = PyUnicode_Check(value.ptr()) || PyBytes_Check(value.ptr());
  if (is_text || !nb::isinstance<nb::iterable>(value)) return {to_path(value)};
  std::vector<Path> paths;
  for (const nb::handle each : value) paths.push_back(to_path(each));
  return paths;
}

ModelSource to_model(nb::handle value) {
  if (nb::isinstance<ModelSnapshot>(value)) return nb::cast<ModelSnapshot>(value);
  if (!PyBytes_Check(value.ptr())) return to_path(value);
  const auto bytes = nb::borrow<nb::bytes>(value);
  return std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
}

std::vector<Blob> to_blobs(const nb::iterable& items) {
  std::vector<Blob> blobs;
  for (const nb::handle item : items) {
    if (!nb::isinstance<Blob>(item)) throw Error("expected a Blob, but got " + class_name(item));
    blobs.push_back(nb::cast<Blob>(item));
  }
  return blobs;
}

Package to_package(nb::handle source) {
  if (nb::isinstance<Package>(source)) return nb::cast<Package>(source);
  const std::vector<Path> paths = to_paths(source);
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

nb::dict to_dict(const ModelMetadata& metadata) {
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_str(key)] = to_str(value);
  nb::dict fields;
  fields["producer_name"] = to_str(metadata.producer_name);
  fields["domain"] = to_str(metadata.domain);
  fields["description"] = to_str(metadata.description);
  // As ONNX Runtime reports a missing one.
  fields["version"] = metadata.version.value_or(INT64_MAX);
  fields["graph_name"] = to_str(metadata.graph_name);
  fields["graph_description"] = to_str(metadata.graph_description);
  fields["custom_metadata_map"] = properties;
  return fields;
}

}  // namespace kiln::python
