#pragma once

#include "compiler/ir/part.h"
#include "kiln/compiler.h"

namespace kiln {

/// Compiles for the CPU, with the options' plugins.
CompileGraph host_compiler(const CompileOptions& options);

}  // namespace kiln
