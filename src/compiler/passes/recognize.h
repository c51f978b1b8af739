#pragma once

#include "compiler/ir/rewrite.h"

namespace kiln {

/// Finds the activations, angles, norms, softmaxes, attention and distances that exporters emit in
/// pieces, in a simplified graph.
void recognize(Graph& graph);

/// Has attention read shared key and value heads where they lie, and not from repeated copies.
void share_heads(Graph& graph);

Rules activation_rules();
Rules angle_rules();
Rules layer_norm_rules();
Rules softmax_rules();
Rules attention_rules();
Rules distance_patterns();

}  // namespace kiln
