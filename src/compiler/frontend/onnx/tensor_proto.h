#pragma once

#include "common/base/file.h"
#include "kiln/tensor.h"

namespace kiln::frontend::onnx {

struct TensorProto;
class ExternalData;

/// Reads a serialized TensorProto, such as a `.pb` file. The result does not refer to `bytes`.
Tensor read_tensor(Bytes bytes);

/// Throws for a code that names no element type.
DType dtype_from_onnx(int64_t code);

/// A sparse tensor becomes dense. If `proto` was parsed from `file`, the result may be a view that
/// keeps the file mapped, and gives its pages back when it dies. Either pointer may be null.
Tensor decode_tensor(const TensorProto& proto, const std::shared_ptr<const MappedFile>& file,
                     ExternalData* external);

}  // namespace kiln::frontend::onnx
