#pragma once

#include "compiler/frontend/onnx/import.h"
#include "compiler/frontend/onnx/scope.h"

namespace kiln::frontend::onnx {

/// The type as it is written, with `Type::kVaries` for each size that is not a number. Even a
/// plain tensor may be unranked.
Type declared_type(const TypeProto& proto);

/// Defines the model's inputs in its outermost scope, as the options shape or freeze them.
FixedAxes define_model_inputs(Scope& scope, const ImportOptions& options);

}  // namespace kiln::frontend::onnx
