#pragma once

#include <optional>
#include <string>

#include "compiler/ir/graph.h"

namespace kiln::gpu {

/// Why a GPU cannot run the node, as it stands or as the backend would lower it. Null if it can.
std::optional<std::string> unsupported_reason(const Node& node);

}  // namespace kiln::gpu
