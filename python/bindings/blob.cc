#include "arrays.h"
#include "common.h"

namespace kiln::python {
namespace {

/// Its elements may be a read-only mapping of a file.
nb::object to_frozen_array(const Tensor& tensor) {
  nb::object array = to_array(tensor);
  array.attr("flags").attr("writeable") = false;
  return array;
}

template <Blob (*make)(std::string_view, const Tensor&)>
Blob of_array(nb::handle key, nb::handle value) {
  const std::string name = to_string(key);
  return make(name, to_owned_tensor("blob '" + name + "'", value));
}

Blob of_opaque(nb::handle name, const nb::bytes& data, nb::handle executable) {
  return Blob::of_opaque(to_string(name), {static_cast<const std::byte*>(data.data()), data.size()},
                         to_string(executable));
}

Metadata renamed(Metadata metadata, nb::handle handle, nb::handle name) {
  const std::string wanted = to_string(handle);
  for (Anchor& anchor : metadata.anchors) {
    if (anchor.handle != wanted) continue;
    anchor.name = to_string(name);
    return metadata;
  }
  throw Error("no anchor has the handle '" + wanted + "'");
}

nb::list read_file(nb::handle file, bool share_pages) {
  const Path path = to_path(file);
  return to_list(without_gil([&] { return read_blobs(path, {share_pages}); }));
}

void write_file(nb::handle file, const nb::iterable& items) {
  const Path path = to_path(file);
  const std::vector<Blob> blobs = to_blobs(items);
  without_gil([&] { write_blobs(path, blobs); });
}

}  // namespace

void bind_blob(nb::module_& module) {
  nb::class_<Metadata>(module, "Metadata", "What a package says of itself.")
      .def_prop_ro("anchors", [](const Metadata& self) { return to_list(self.anchors); })
      .def_prop_ro("programs", [](const Metadata& self) { return to_list(self.programs); })
      .def_prop_ro("partitions", [](const Metadata& self) { return to_list(self.partitions); })
      .def("renamed", &renamed, "handle"_a, "name"_a);
  nb::class_<Blob>(module, "Blob", "One typed piece of a package file.")
      .def("__repr__", shows("kind name byte_size"))
      .def_static("of_metadata", &Blob::of_metadata, "metadata"_a)
      .def_static("of_tensor", &of_array<Blob::of_tensor>, "name"_a, "value"_a)
      .def_static("of_feed", &of_array<Blob::of_feed>, "name"_a, "entries"_a)
      .def_static("of_opaque", &of_opaque, "name"_a, "data"_a, nb::kw_only(), "executable"_a = "")
      .def_prop_ro("kind", [](const Blob& self) { return to_str(self.kind_name()); })
      .def_prop_ro("name", [](const Blob& self) { return to_str(self.name()); })
      .def_prop_ro("byte_size", &Blob::byte_size)
      .def("metadata", &Blob::metadata)
      .def("tensor", [](const Blob& self) { return to_frozen_array(self.tensor()); })
      .def("executable", [](const Blob& self) { return to_str(self.executable()); })
      .def("payload", [](const Blob& self) {
        return nb::bytes(self.payload().data(), self.payload().size());
      });
  module.def("read_blobs", &read_file, "file"_a, nb::kw_only(), "share_pages"_a = false);
  module.def("write_blobs", &write_file, "file"_a, "blobs"_a);
}

}  // namespace kiln::python
