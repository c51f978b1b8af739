#pragma once

#include "compiler/frontend/onnx/proto.h"
#include "kiln/model_info.h"

namespace kiln::frontend::onnx {

/// The model must have a graph.
ModelInfo info_of(const ModelProto& model);

}  // namespace kiln::frontend::onnx
