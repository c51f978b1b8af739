#pragma once

#include "compile/model.h"

namespace kiln::tool {

/// Adds the options that fill `CompileOptions::gradients` and `training`.
void add_gradient_options(const Command& command, ModelArguments& model);

}  // namespace kiln::tool
