#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace kiln {

/// What Kiln throws for bad input of any kind. The message names the thing and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The model may be valid, but Kiln cannot compile it, or its package cannot take a run, until Kiln
/// knows more about the inputs. Compiling again as `needs` says can help.
class NeedsSpecialization : public Error {
 public:
  /// If it names nothing, it asks for the shapes of all the inputs.
  struct Needs {
    /// Inputs for `CompileOptions::frozen_inputs`.
    std::vector<std::string> values;
    /// Inputs for `CompileOptions::input_shapes`.
    std::vector<std::string> shapes;
    /// As in `CompileOptions`.
    bool ignore_axis_names = false;
  };

  NeedsSpecialization(const std::string& message, Needs needs)
      : Error(message), needs(std::move(needs)) {}

  Needs needs;
};

}  // namespace kiln
