#pragma once

#include "common/registry/registry.h"

namespace kiln {

/// Kiln's own backends, with both of their halves.
const Registry& compiler_registry();

}  // namespace kiln
