#include "compiler/passes/recognize.h"

namespace kiln {

void recognize(Graph& graph) {
  // Attention is built on the softmax that the rules before it find.
  for (const auto family : {activation_rules, angle_rules, layer_norm_rules, softmax_rules,
                            attention_rules, distance_patterns}) {
    rewrite(graph, family());
  }
}

}  // namespace kiln
