#pragma once

#include "compiler/frontend/onnx/proto.h"
#include "kiln/model_info.h"

namespace kiln::frontend::onnx {

/// For both, the model must have a graph.
ModelMetadata metadata_of(const ModelProto& model);
ModelInfo info_of(const ModelProto& model);

}  // namespace kiln::frontend::onnx
