#pragma once

#include <string>

#include "compiler/frontend/errors.h"
#include "compiler/frontend/region.h"

namespace kiln::frontend {

/// Which of the model's inputs keep something from being known at compile time.
struct Remedy {
  /// Completes "... must be known at compile time, but ...", and says what to do.
  std::string text;
  Needs needs;
};

Remedy remedy_for_value(Value value, const Region& region);
Remedy remedy_for_sizes(const Dims& sizes, const Region& region);

/// Throws "<demand>, but <remedy>".
[[noreturn]] inline void refuse_with(const Remedy& remedy, std::string_view demand) {
  throw Refusal(fmt::format("{}, but {}", demand, remedy.text), remedy.needs);
}

}  // namespace kiln::frontend
