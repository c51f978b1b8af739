#pragma once

#include "common/package/decoder.h"
#include "compiler/generation/probe.h"

namespace kiln::generation {

/// Turns a decoder that was imported with these inputs into the graph of `Decoder::step`, and fills
/// in what that tells of `decoder`. It may lower `decoder.context_length`. The graph must have been
/// simplified. Throws, with the reason, if the model's use of its cache cannot be followed.
///
/// The step computes what the model does when it is given one token at a time.
void build_step(frontend::ImportedModel& model, StepInputs& inputs, const CompileGraph& compile,
                Decoder& decoder);

}  // namespace kiln::generation
