#include "common.h"

namespace kiln::python {
namespace {

const char* kind_name(Kind kind) {
  switch (kind) {
    case Kind::kSequence: return "sequence";
    case Kind::kMap: return "map";
    case Kind::kMapSequence: return "map_sequence";
    default: return "tensor";
  }
}

nb::object declared_shape(const Anchor& anchor) {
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

void bind_anchor(nb::module_& module) {
  nb::class_<Anchor>(module, "Anchor", "An input or output of a package.")
      .def_prop_ro("name", [](const Anchor& self) { return to_str(self.name); })
      .def_prop_ro("kind", [](const Anchor& self) { return kind_name(self.kind); })
      .def_ro("optional", &Anchor::optional)
      .def_ro("rank_varies", &Anchor::rank_varies)
      .def_ro("is_padding_mask", &Anchor::is_padding_mask)
      .def_prop_ro("dtype", [](const Anchor& self) { return to_str(dtype_name(self.dtype)); })
      .def_prop_ro("key_dtype", &key_dtype_of)
      .def_prop_ro("shape", &declared_shape)
      .def_prop_ro("handle", [](const Anchor& self) { return to_str(self.handle); })
      .def_prop_ro("direction",
                   [](const Anchor& self) {
                     return self.direction == Anchor::Direction::kInput ? "input" : "output";
                   })
      .def_prop_ro("programs", [](const Anchor& self) { return to_list(self.programs); })
      .def_ro("per_replica", &Anchor::per_replica)
      .def_ro("repeats", &Anchor::repeats)
      .def_ro("stays_on_host", &Anchor::stays_on_host)
      .def("__repr__", shows("name kind dtype shape"));
}

Package from_bytes(nb::handle data) {
  const auto bytes = nb::steal<nb::bytes>(checked(PyBytes_FromObject(data.ptr())).release());
  const std::span contents(static_cast<const std::byte*>(bytes.data()), bytes.size());
  return without_gil([&] { return Package::from_bytes(contents); });
}

nb::bytes to_bytes(const Package& package) {
  const std::vector<std::byte> contents = without_gil([&] { return package.to_bytes(); });
  return nb::bytes(contents.data(), contents.size());
}

nb::dict files_of(const Package& package) {
  nb::dict files;
  for (const auto& [path, text] : package.files())
    files[to_str(path)] = nb::bytes(text.data(), text.size());
  return files;
}

void save(const Package& package, nb::handle file, nb::handle weights_file) {
  const Path path = to_path(file);
  if (weights_file.is_none()) return without_gil([&] { package.save(path); });
  const Path weights = to_path(weights_file);
  without_gil([&] { package.save(path, weights); });
}

}  // namespace

void bind_package(nb::module_& module) {
  bind_anchor(module);
  nb::class_<Program>(module, "Program", "Something that a package can run.")
      .def("__repr__", shows("name role inputs outputs"))
      .def_prop_ro("name", [](const Program& self) { return to_str(self.name); })
      .def_prop_ro("role", [](const Program& self) { return role_name(self.role); })
      .def_prop_ro("inputs", [](const Program& self) { return to_list(self.inputs); })
      .def_prop_ro("outputs", [](const Program& self) { return to_list(self.outputs); });
  nb::class_<Layer>(module, "Layer", "One instruction of a package.")
      .def("__repr__", shows("node kernel type"))
      .def_prop_ro("node", [](const Layer& self) { return to_str(self.node); })
      .def_prop_ro("kernel", [](const Layer& self) { return to_str(self.kernel); })
      .def_prop_ro("inputs", [](const Layer& self) { return to_list(self.inputs); })
      .def_prop_ro("outputs", [](const Layer& self) { return to_list(self.outputs); })
      .def_prop_ro("type", [](const Layer& self) { return to_str(self.type); })
      .def_ro("partition", &Layer::partition);
  nb::class_<Package>(module, "Package", "A compiled model.")
      .def("__repr__", shows("inputs outputs"))
      .def_static(
          "load",
          [](nb::handle files, bool share_pages) {
            const std::vector<Path> paths = to_paths(files);
            return without_gil([&] { return Package::load(paths, {share_pages}); });
          },
          "files"_a, nb::kw_only(), "share_pages"_a = false)
      .def_prop_ro("has_assumptions", &Package::has_assumptions)
      .def_static(
          "from_blobs",
          [](const nb::iterable& items) { return Package::from_blobs(to_blobs(items)); }, "blobs"_a)
      .def_static("from_bytes", &from_bytes, "data"_a)
      .def("to_bytes", &to_bytes)
      .def("__getstate__", &to_bytes)
      .def("__setstate__",
           [](Package* self, nb::handle data) { new (self) Package(from_bytes(data)); })
      .def_prop_ro("metadata",
                   [](const Package& self) {
                     return nb::object(to_dict(self.model_metadata())["custom_metadata_map"]);
                   })
      .def_prop_ro("files", &files_of)
      .def("_model_metadata", [](const Package& self) { return to_dict(self.model_metadata()); })
      .def("save", &save, "file"_a, nb::kw_only(), "weights_file"_a = nb::none())
      .def("blobs",
           [](const Package& self) { return to_list(without_gil([&] { return self.blobs(); })); })
      .def(
          "extract_partition",
          [](const Package& self, nb::handle name) {
            return self.extract_partition(to_string(name));
          },
          "name"_a)
      .def(
          "on_gpus",
          [](const Package& self, const nb::iterable& items) {
            std::vector<int> numbers;
            for (const nb::handle item : items) numbers.push_back(nb::cast<int>(item));
            return self.on_gpus(numbers);
          },
          "numbers"_a)
      .def_prop_ro("anchors", [](const Package& self) { return to_list(self.anchors()); })
      .def_prop_ro("programs", [](const Package& self) { return to_list(self.programs()); })
      .def_prop_ro("inputs", [](const Package& self) { return to_list(self.inputs()); })
      .def_prop_ro("partitions", [](const Package& self) { return to_list(self.partitions()); })
      .def_prop_ro("plugins", [](const Package& self) { return to_list(self.plugins()); })
      .def_prop_ro("layers", [](const Package& self) { return to_list(self.layers()); })
      .def_prop_ro("outputs", [](const Package& self) { return to_list(self.outputs()); });
}

}  // namespace kiln::python
