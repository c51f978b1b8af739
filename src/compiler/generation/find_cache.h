#pragma once

#include <vector>

#include "common/op_defs/linear.h"
#include "compiler/generation/mask_rule.h"
#include "compiler/generation/step_inputs.h"

namespace kiln::generation {

/// An attention whose keys and values are a past, with or without this token's joined to it.
struct CacheReader {
  Node* attention;
  Value past_keys;
  Value past_values;
  /// Null for a source's cache.
  Value new_keys;
  Value new_values;

  Value mask() const { return attention->input(3); }
};

/// Recognizes the graph's attention, and lists that which reads a cache. The graph must have been
/// simplified. It loses the caps on those scores, until `attend_to_cache` restores them.
std::vector<CacheReader> find_cache_readers(Graph& graph, StepInputs& inputs);

/// Gives the attention's users a `CachedAttention` in its place.
void attend_to_cache(const CacheReader& reader, const std::optional<MaskRule>& mask,
                     StepInputs& inputs);

}  // namespace kiln::generation
