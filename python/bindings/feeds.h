#pragma once

#include <algorithm>

#include "data.h"
#include "kiln/runner.h"
#include "text.h"

namespace kiln::python {

/// Reads a dict of inputs. Names that the model lacks are kept, for a profiler to refuse.
inline NamedData to_named_data(nb::handle feeds, const std::vector<Anchor>& inputs,
                               Borrowed& borrowed) {
  if (!nb::hasattr(feeds, "keys")) {
    throw Error("expected a dict of inputs by name, but got " + class_name(feeds));
  }
  NamedData named;
  for (const nb::handle key : feeds.attr("keys")()) {
    const std::string name = to_string(key);
    const auto input = std::ranges::find(inputs, name, &Anchor::name);
    named[name] = input == inputs.end()
                      ? Datum()
                      : to_datum(borrowed.emplace_back(feeds[key]), *input, borrowed);
  }
  return named;
}

}  // namespace kiln::python
