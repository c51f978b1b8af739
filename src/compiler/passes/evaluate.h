#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "kernels/interface/kernel.h"

namespace kiln {

/// Runs a node's kernel now, on `inputs` in place of its own, which may differ in element type if
/// `result_dtype` is given. Returns nothing if the node has effects or symbolic sizes, if a result
/// would pass `max_elements`, or if the kernel fails: that is reported if a run ever reaches it.
std::optional<std::vector<Tensor>> evaluate(const KernelList& kernels, Node& node,
                                            const std::vector<const Tensor*>& inputs,
                                            int64_t max_elements,
                                            std::optional<DType> result_dtype = std::nullopt);

}  // namespace kiln
