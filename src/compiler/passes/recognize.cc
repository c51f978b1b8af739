#include "compiler/passes/recognize.h"

namespace kiln {

void recognize(Graph& graph) {
  // Attention is built on the softmax that the norm rules find.
  for (const auto family :
       {activation_rules, angle_rules, norm_rules, attention_rules, distance_patterns}) {
    rewrite(graph, family());
  }
}

}  // namespace kiln
