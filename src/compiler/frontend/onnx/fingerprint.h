#pragma once

#include <string>

#include "compiler/frontend/onnx/model_file.h"

// A fingerprint tells whether a profile is for a model. It covers the nodes, their attributes, the
// tensors' names and the weights. It leaves out what changes with the batch size or with the way
// that the file is saved: declared shapes, integer constants, the size of a constant that repeats
// one value, the order and names of nodes, and where weights are stored.
//
// Profiles on disk hold fingerprints, so the formula must never change.

namespace kiln::frontend::onnx {

/// Sixteen hexadecimal digits. `external` may be null.
std::string fingerprint(const StoredBytes& model, ExternalData* external);

}  // namespace kiln::frontend::onnx
