#pragma once

#include <string>

#include "kiln/package.h"

namespace kiln::tool {

/// The package's layers as a Graphviz graph, with a frame around each partition.
std::string dot_text(const Package& package);

}  // namespace kiln::tool
