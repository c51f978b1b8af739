#pragma once

#include <string>

#include "compiler/ir/part.h"

namespace kiln::padding {

/// The input of that name, and then those that have its two axes first. It requires their sizes to
/// be equal.
Values masked_inputs(Graph& graph, const std::string& mask);

/// Has the graph compute only the tokens that the mask marks, as one ragged batch. Its attention
/// must have been recognized. Throws, naming the node, if those tokens could depend on the others.
void remove_padding(Graph& graph, const Values& masked, const CompileGraph& compile);

}  // namespace kiln::padding
