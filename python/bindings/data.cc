#include "data.h"

#include <algorithm>

#include "common.h"
#include "device_tensor.h"

namespace kiln::python {
namespace {

nb::tuple require_list(nb::handle value, const char* of) {
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) {
    throw Error(std::string("expected a list of ") + of + ", but got " + class_name(value));
  }
  return nb::tuple(value);
}

nb::dict require_dict(nb::handle value) {
  if (!PyDict_Check(value.ptr())) throw Error("expected a dict, but got " + class_name(value));
  return nb::borrow<nb::dict>(value);
}

Datum to_sequence(nb::handle value, Borrowed& borrowed) {
  std::vector<Tensor> items;
  for (const nb::handle item : require_list(value, "arrays")) {
    items.push_back(to_tensor(item, borrowed));
  }
  return {Kind::kSequence, std::move(items)};
}

Datum to_map(nb::handle value, const Anchor& input, Borrowed& borrowed) {
  const nb::dict map = require_dict(value);
  return {Kind::kMap,
          {list_to_tensor(map.keys(), input.key_dtype, borrowed),
           list_to_tensor(map.values(), input.dtype, borrowed)}};
}

Datum to_map_sequence(nb::handle value, const Anchor& input, Borrowed& borrowed) {
  const nb::tuple maps = require_list(value, "dicts");
  const nb::list keys = maps.empty() ? nb::list() : require_dict(maps[0]).keys();
  nb::list values;
  for (const nb::handle item : maps) {
    const nb::dict map = require_dict(item);
    const size_t filled = values.size();
    for (const nb::handle key : keys) {
      if (map.contains(key)) values.append(map[key]);
    }
    if (map.size() != keys.size() || values.size() != filled + keys.size()) {
      throw Error("its dicts must all have the same keys");
    }
  }
  const Tensor::Shape shape{static_cast<int64_t>(maps.size()), static_cast<int64_t>(keys.size())};
  return {Kind::kMapSequence,
          {list_to_tensor(keys, input.key_dtype, borrowed),
           list_to_tensor(values, input.dtype, borrowed).reshaped(shape)}};
}

nb::list to_python_list(const Tensor& tensor) {
  return nb::list(to_array(tensor).attr("tolist")());
}

nb::dict to_dict(const nb::list& keys, const nb::list& values) {
  nb::dict map;
  for (size_t i = 0; i < keys.size(); ++i) map[nb::object(keys[i])] = nb::object(values[i]);
  return map;
}

}  // namespace

Datum to_datum(nb::handle value, const Anchor& input, Borrowed& borrowed) {
  if (value.is_none()) return {};
  try {
    switch (input.kind) {
      case Kind::kSequence: return to_sequence(value, borrowed);
      case Kind::kMap: return to_map(value, input, borrowed);
      case Kind::kMapSequence: return to_map_sequence(value, input, borrowed);
      default: break;
    }
    if (auto placed = to_device_tensor(value, Access::kRead, borrowed)) return std::move(*placed);
    return to_tensor(value, borrowed);
  } catch (const Error& error) {
    throw Error("input '" + input.name + "': " + error.what());
  }
}

NamedData to_named_data(nb::handle mapping, const std::vector<Anchor>& inputs, Borrowed& borrowed) {
  NamedData data;
  for (const auto [key, value] : as_dict(mapping, "inputs")) {
    const Anchor other{.name = to_string(key)};
    const auto input = std::ranges::find(inputs, other.name, &Anchor::name);
    data[other.name] = to_datum(value, input == inputs.end() ? other : *input, borrowed);
  }
  return data;
}

nb::object to_object(const Datum& datum) {
  if (datum.is_on_device()) return to_object(datum.device_tensor());
  const std::vector<Tensor>& items = datum.items();
  switch (datum.kind()) {
    case Kind::kTensor: return to_array(datum.tensor());
    case Kind::kSequence: {
      nb::list arrays;
      for (const Tensor& item : items) arrays.append(to_array(item));
      return arrays;
    }
    case Kind::kMap: return to_dict(to_python_list(items[0]), to_python_list(items[1]));
    case Kind::kMapSequence: {
      const nb::list keys = to_python_list(items[0]);
      nb::list maps;
      for (const nb::handle row : to_python_list(items[1])) {
        maps.append(to_dict(keys, nb::borrow<nb::list>(row)));
      }
      return maps;
    }
    case Kind::kNone: break;
  }
  return nb::none();
}

}  // namespace kiln::python
