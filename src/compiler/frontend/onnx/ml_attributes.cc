#include "compiler/frontend/onnx/ml_attributes.h"

#include <numbers>

#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/index.h"
#include "compiler/ops/normalize.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

std::optional<Tensor> find_list(const NodeContext& node, std::string_view name) {
  const auto mentions = [&](std::string_view word) { return name.find(word) != name.npos; };
  if (mentions("string")) {
    if (const auto list = node.find<std::vector<std::string>>(name)) {
      return Tensor::of_strings({std::ssize(*list)}, *list);
    }
  } else if (mentions("float")) {
    if (const auto list = node.find<std::vector<float>>(name)) return to_tensor(*list);
  } else if (mentions("tensor")) {
    if (const auto list = node.find<Tensor>(name)) return list->reshaped({list->size()});
  } else if (const auto list = node.find<Ints>(name)) {
    return to_tensor(*list);
  }
  return std::nullopt;
}

/// A softmax in which a score of zero stands for "impossible".
Value softmax_of_nonzero(Value scores) {
  const Value is_zero = less_equal(unary(UnaryFn::kAbs, scores), scalar_like(scores, 1e-7));
  const Value powers = exp(scores - reduce(Reduce::Fn::kMax, scores, {1}));
  const Value kept = select(is_zero, scalar_like(scores, 0), powers);
  return kept / sum(kept, {1});
}

/// The normal quantile by Winitzki's closed form for the inverse of erf. It is good to two parts in
/// a thousand, and is what ONNX's reference and ONNX Runtime compute.
Value probit(Value p) {
  constexpr double kShape = 0.147;
  const Value x = p * 2 - 1;
  const Value logarithm = log((1 - x) * (x + 1));
  const Value middle = logarithm * 0.5 + 2 / (std::numbers::pi * kShape);
  const Value square = sqrt(middle * middle - logarithm / kShape) - middle;
  return unary(UnaryFn::kSign, x) * sqrt(square * 2);
}

}  // namespace

Tensor read_list(const NodeContext& node, std::initializer_list<std::string_view> names) {
  std::optional<Tensor> found;
  std::string all_names;
  int filled_lists = 0;
  for (const std::string_view name : names) {
    all_names.append(all_names.empty() ? "" : ", ").append(name);
    const std::optional<Tensor> list = find_list(node, name);
    if (list && list->size() > 0) ++filled_lists;
    if (list && (!found || list->size() > 0)) found = list;
  }
  if (!found || filled_lists > 1) fail("exactly one of these must be set: {}", all_names);
  return *found;
}

std::vector<float> read_floats(const NodeContext& node, std::string_view name) {
  return node.find<std::vector<float>>(name).value_or(std::vector<float>());
}

Value read_matrix(const NodeContext& node, std::string_view name, int64_t rows) {
  const Tensor values = to_tensor(node.get<std::vector<float>>(name));
  if (rows < 1 || values.size() == 0 || values.size() % rows != 0) {
    fail("the {} values of attribute '{}' do not make {} rows", values.size(), name, rows);
  }
  return node.graph().add_constant(values.reshaped({rows, values.size() / rows}));
}

Value read_vector(const NodeContext& node, std::string_view name, int64_t count) {
  const Tensor values = to_tensor(node.get<std::vector<float>>(name));
  if (values.size() != count) {
    fail("attribute '{}' must have {} values, but has {}", name, count, values.size());
  }
  return node.graph().add_constant(values);
}

Value as_rows(Value x) {
  if ((x.rank() != 1 && x.rank() != 2) || x.dtype() == DType::kString) {
    fail("the input must be a vector or a matrix of numbers, but is {}", x.type().text());
  }
  return with_rank(x, 2);
}

PostTransform read_post_transform(const NodeContext& node) {
  return node.get_choice<PostTransform>("post_transform", "NONE",
                                        {{"NONE", PostTransform::kNone},
                                         {"SOFTMAX", PostTransform::kSoftmax},
                                         {"LOGISTIC", PostTransform::kLogistic},
                                         {"SOFTMAX_ZERO", PostTransform::kSoftmaxZero},
                                         {"PROBIT", PostTransform::kProbit}});
}

Value apply(PostTransform transform, Value scores) {
  switch (transform) {
    case PostTransform::kNone: break;
    case PostTransform::kSoftmax: return softmax(scores, 1);
    case PostTransform::kLogistic: return unary(UnaryFn::kSigmoid, scores);
    case PostTransform::kSoftmaxZero: return softmax_of_nonzero(scores);
    case PostTransform::kProbit: return probit(scores);
  }
  return scores;
}

Value top_label(const Tensor& labels, Value scores) {
  Graph& graph = scores.graph();
  graph.require(Relation::kEqual, labels.size(), scores.dim(1),
                "the numbers of labels and of classes");
  const Value top = graph.add(ArgExtreme{.axis = 1}, {scores});
  return gather(graph.add_constant(labels), squeeze(top, {1}), 0);
}

Values binary_outputs(const Tensor& labels, Value score, bool is_probability,
                      PostTransform transform) {
  const Value scores = concat({is_probability ? 1 - score : -score, score}, 1);
  return {top_label(labels, scores), apply(transform, scores)};
}

}  // namespace kiln::frontend::onnx
