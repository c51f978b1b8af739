#pragma once

#include "arrays.h"
#include "kiln/runner.h"

namespace kiln::python {

/// Reads `value` in the form that `input` takes: a list is a sequence for one input, and an array
/// for another. Element types and shapes are left for the runner to check.
Datum to_datum(nb::handle value, const Anchor& input, Borrowed& borrowed);

/// An array, a list of arrays, a dict, a list of dicts, or None.
nb::object to_object(const Datum& datum);

/// Reads each value in the form of the input with its name, or else as a tensor.
NamedData to_named_data(nb::handle mapping, const std::vector<Anchor>& inputs, Borrowed& borrowed);

}  // namespace kiln::python
