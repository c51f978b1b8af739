#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/serving/decoder_step.h"

// A static cache is tensors of a fixed capacity, which a decoder fills from the front. The step
// appends to them where they lie, in the host's memory.

namespace kiln::serving {

/// The length of each row's past, if the request is one that the step can serve so.
std::optional<Ints> static_cache_lengths(const DecoderStep& step, std::span<const Datum> inputs,
                                         const RunOptions& options);

/// Writes to the inputs' cache, which the outputs then share. If it throws, the cache is as it was.
std::vector<Datum> append_to_static_cache(const DecoderStep& step, std::span<const Datum> inputs,
                                          IntsView lengths, const RunOptions& options, RunStep run);

}  // namespace kiln::serving
