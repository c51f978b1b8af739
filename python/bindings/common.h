#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>
#include <vector>

#include "gil.h"
#include "kiln/package.h"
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

Path to_path(nb::handle value);

/// Takes a `Package`, a path or several paths.
Package to_package(nb::handle source);

/// A copy of whatever `numpy.asarray` takes. `subject` begins the message of any error.
Tensor to_owned_tensor(const std::string& subject, nb::handle value);

}  // namespace kiln::python
