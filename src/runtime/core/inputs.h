#pragma once

#include <span>

#include "kiln/datum.h"
#include "kiln/metadata.h"

namespace kiln {

/// Throws, naming the input and what was expected, unless `datum` suits `anchor`.
void check_input(const Anchor& anchor, const Datum& datum);

/// The same for all of a program's inputs, in order.
void check_inputs(const Metadata& metadata, const Program& program, std::span<const Datum> inputs);

/// Whether they are one tensor with elements.
bool is_same_memory(const Datum& a, const Datum& b);

/// Throws unless `outputs` is as `RunControl` demands, as far as can be told before the run.
void check_output_memory(const Metadata& metadata, const Program& program,
                         std::span<const Datum> inputs, std::span<const Datum> outputs);

/// Throws unless the result has the shape of the memory that was given for it.
void check_output_shape(const std::string& name, const Datum& memory, const Datum& result);

/// Copies an output to the memory that was given for it, unless it is there. Throws if their shapes
/// differ.
void fill_output_memory(const std::string& name, const Datum& memory, const Datum& result);

/// Such as "'ids', 'mask'".
std::string quoted_names(const std::vector<Anchor>& anchors);

}  // namespace kiln
