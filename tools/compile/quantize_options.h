#pragma once

#include "compile/model.h"

namespace kiln::tool {

/// Adds the options that fill `CompileOptions::quantize`.
void add_quantize_options(const Command& command, ModelArguments& model);

}  // namespace kiln::tool
