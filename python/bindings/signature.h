#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "data.h"
#include "kiln/runner.h"

namespace kiln::python {

/// The inputs and outputs of a runner or a stream, with their names as Python strings, so that a
/// run converts and hashes none.
class Signature {
 public:
  /// Throws the error that C++ callers get for these names.
  using CheckNames = std::function<void(const NamedData&)>;

  /// The outputs in `hidden` are left out of results.
  Signature(std::vector<Anchor> inputs, const std::vector<Anchor>& outputs,
            const std::set<std::string>& hidden, CheckNames check_names);

  std::vector<Datum> read_inputs(nb::handle feeds, Borrowed& borrowed) const;

  /// An output that is in `given`, which may be null, is the caller's own object.
  nb::dict to_result(const std::vector<Datum>& outputs, nb::handle given) const;

 private:
  [[noreturn]] void refuse_names(const nb::dict& feeds) const;

  std::vector<Anchor> inputs_;
  std::vector<nb::object> input_names_;
  /// Null for a hidden one.
  std::vector<nb::object> output_names_;
  CheckNames check_names_;
};

}  // namespace kiln::python
