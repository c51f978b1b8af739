#pragma once

#include "common/package/contents.h"
#include "compiler/backends/builtin.h"
#include "compiler/frontend/model.h"
#include "kiln/compiler.h"

namespace kiln {

/// Optimizes and lowers a model for the devices that the options give. With no device file it uses
/// the options' backend, and the host for whatever nodes that backend lacks.
PackageContents compile_for_devices(const frontend::ImportedModel& model,
                                    const CompileOptions& options,
                                    const Registry& registry = compiler_registry());

}  // namespace kiln
