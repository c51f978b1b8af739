#include "signature.h"

#include "common.h"

namespace kiln::python {
namespace {

nb::object interned(const std::string& text) {
  PyObject* name = to_str(text).release().ptr();
  PyUnicode_InternInPlace(&name);
  return nb::steal(name);
}

}  // namespace

Signature::Signature(std::vector<Anchor> inputs, const std::vector<Anchor>& outputs,
                     const std::set<std::string>& hidden, CheckNames check_names)
    : inputs_(std::move(inputs)), check_names_(std::move(check_names)) {
  for (const Anchor& input : inputs_) input_names_.push_back(interned(input.name));
  for (const Anchor& output : outputs) {
    output_names_.push_back(hidden.contains(output.name) ? nb::object() : interned(output.name));
  }
}

std::vector<Datum> Signature::read_inputs(nb::handle feeds, Borrowed& borrowed) const {
  const nb::dict values = as_dict(feeds, "inputs");
  std::vector<Datum> inputs(inputs_.size());
  borrowed.reserve(inputs_.size());
  size_t found = 0;
  bool complete = true;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const nb::object value = values.get(input_names_[i], nb::handle());
    if (value.is_valid()) {
      inputs[i] = to_datum(value, inputs_[i], borrowed);
      ++found;
    } else if (!inputs_[i].optional) {
      complete = false;
    }
  }
  if (!complete || found != values.size()) refuse_names(values);
  return inputs;
}

void Signature::refuse_names(const nb::dict& feeds) const {
  NamedData names;
  for (const auto [name, value] : feeds) {
    if (PyUnicode_Check(name.ptr())) names.emplace(to_string(name), Tensor());
  }
  if (names.size() == feeds.size()) check_names_(names);
  throw Error("the names of inputs must be strings");
}

nb::dict Signature::to_result(const std::vector<Datum>& outputs, nb::handle given) const {
  nb::dict result;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const nb::object& name = output_names_[i];
    if (!name.is_valid()) continue;
    const nb::object own =
        given.is_valid() ? nb::borrow<nb::dict>(given).get(name, nb::handle()) : nb::object();
    result[name] = own.is_valid() ? own : to_object(outputs[i]);
  }
  return result;
}

}  // namespace kiln::python
