#pragma once

#include <string>
#include <vector>

#include "common/base/dim.h"
#include "common/base/dtype.h"
#include "kiln/datum.h"

namespace kiln {

struct Type {
  /// In the shape of a sequence or an optional: the size may differ from tensor to tensor.
  static constexpr int64_t kVaries = -1;

  /// Of the tensor, of a sequence's tensors, or of a map's values.
  DType dtype = DType::kFloat32;
  /// A plain tensor's shape. Otherwise what is known of the tensors inside, if `ranked`.
  Dims shape;
  Kind kind = Kind::kTensor;
  bool optional = false;
  /// Always true for a plain tensor.
  bool ranked = true;
  DType key_dtype = DType::kInt64;

  /// If not, its run-time value is a `Container`.
  bool is_tensor() const { return kind == Kind::kTensor && !optional; }
  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end. Throws if there is no such axis.
  const Dim& dim(int64_t axis) const { return shape[normalize_axis(axis, rank())]; }
  Dim size() const { return product(shape); }

  /// Such as "float32[batch, 3]".
  std::string text() const;

  bool operator==(const Type&) const = default;
};

using Types = std::vector<Type>;

/// Whether two types can describe the same value: they differ at most in the form of some sizes.
bool compatible(const Type& a, const Type& b);

}  // namespace kiln
