#pragma once

#include "compiler/ir/part.h"

namespace kiln::padding {

/// Tells what a model makes of its mask, by running that part on some masks: with padding on the
/// right, on the left, and in holes.
class MaskProbe {
 public:
  MaskProbe(Value mask, CompileGraph compile) : mask_(mask), compile_(std::move(compile)) {}

  /// Whether the bools depend on no input but the mask, and are all true.
  bool holds(Value condition) const;

 private:
  bool reads_other_inputs(Value x) const;

  Value mask_;
  CompileGraph compile_;
};

}  // namespace kiln::padding
