#pragma once

#include <initializer_list>
#include <string>

#include "compiler/frontend/onnx/node_context.h"

// What the operators of ai.onnx.ml share.

namespace kiln::frontend::onnx {

/// The one attribute among `names` that is set, as a vector. A name tells its attribute's type by
/// containing "string", "float" or "tensor", and any other stands for integers.
Tensor read_list(const NodeContext& node, std::initializer_list<std::string_view> names);

/// Empty if the attribute is absent.
std::vector<float> read_floats(const NodeContext& node, std::string_view name);

/// A float32 constant of `rows` rows from the attribute, whose length must be a multiple of that.
Value read_matrix(const NodeContext& node, std::string_view name, int64_t rows);

/// A float32 constant from the attribute, which must have `count` elements.
Value read_vector(const NodeContext& node, std::string_view name, int64_t count);

/// [rows, features]. A vector is one row.
Value as_rows(Value x);

/// Numbered as in TreeEnsemble.
enum class PostTransform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };

PostTransform read_post_transform(const NodeContext& node);

/// Scores are [rows, classes].
Value apply(PostTransform transform, Value scores);

/// The label of each row's first highest score.
Value top_label(const Tensor& labels, Value scores);

/// A classifier's outputs where one column scores the second of two classes. The first gets the
/// negated score or, if `is_probability`, its complement.
Values binary_outputs(const Tensor& labels, Value score, bool is_probability,
                      PostTransform transform);

}  // namespace kiln::frontend::onnx
