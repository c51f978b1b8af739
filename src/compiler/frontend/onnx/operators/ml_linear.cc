// Linear models and support vector machines.

#include "compiler/frontend/onnx/ml_attributes.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/distance.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/tabular.h"

namespace kiln::frontend::onnx {
namespace {

Value read_input(const NodeContext& node) { return cast(as_rows(node.input(0)), DType::kFloat32); }

Tensor read_labels(const NodeContext& node) {
  return read_list(node, {"classlabels_ints", "classlabels_strings"});
}

/// The dot product of each row of `a` with each row of `b`.
Value row_products(Value a, Value b) { return matmul(a, transpose(b, {1, 0})); }

Value linear_scores(const NodeContext& node, int64_t count) {
  const Value scores = row_products(read_input(node), read_matrix(node, "coefficients", count));
  if (read_floats(node, "intercepts").empty()) return scores;
  return scores + read_vector(node, "intercepts", count);
}

Values linear_regressor(const NodeContext& node) {
  return {apply(read_post_transform(node), linear_scores(node, node.get_int("targets", 1)))};
}

// `multi_class` tells how the model was trained, and changes nothing here.
Values linear_classifier(const NodeContext& node) {
  const Tensor labels = read_labels(node);
  const PostTransform transform = read_post_transform(node);
  const bool has_one_score = labels.size() == 2 && read_floats(node, "intercepts").size() == 1;
  const Value scores = linear_scores(node, has_one_score ? 1 : labels.size());
  if (!has_one_score) return {top_label(labels, scores), apply(transform, scores)};

  Values outputs = binary_outputs(labels, scores, false, transform);
  // As in ONNX Runtime, the label goes by the sign, yet the raw scores add up to one.
  if (transform == PostTransform::kNone) outputs[1] = concat({1 - scores, scores}, 1);
  return outputs;
}

/// The kernel function of each input row and each support vector.
Value similarities(const NodeContext& node, int64_t vector_count) {
  enum class Kernel : uint8_t { kLinear, kPolynomial, kRadial, kSigmoid };
  const auto kernel = node.get_choice<Kernel>("kernel_type", "LINEAR",
                                              {{"LINEAR", Kernel::kLinear},
                                               {"POLY", Kernel::kPolynomial},
                                               {"RBF", Kernel::kRadial},
                                               {"SIGMOID", Kernel::kSigmoid}});
  std::vector<float> parameters = read_floats(node, "kernel_params");
  if (parameters.empty()) parameters.resize(3);
  if (parameters.size() != 3) fail("kernel_params must be gamma, coef0 and the degree");
  const double gamma = parameters[0];

  const Value x = read_input(node);
  const Value vectors = read_matrix(node, "support_vectors", vector_count);
  if (kernel == Kernel::kRadial) {
    return exp(distance(Metric::kSquaredL2, x, vectors) * -gamma);
  }
  const Value products = row_products(x, vectors);
  if (kernel == Kernel::kLinear) return products;
  const Value affine = products * gamma + parameters[1];
  return kernel == Kernel::kSigmoid ? unary(UnaryFn::kTanh, affine)
                                    : binary(BinaryFn::kPow, affine, parameters[2]);
}

Values svm_regressor(const NodeContext& node) {
  const int64_t vector_count = node.get_int("n_supports", 0);
  const Value x = vector_count == 0 ? read_input(node) : similarities(node, vector_count);
  Value score = row_products(x, read_matrix(node, "coefficients", 1)) + read_vector(node, "rho", 1);
  if (node.get_flag("one_class")) {
    score =
        select(less(scalar_like(score, 0), score), scalar_like(score, 1), scalar_like(score, -1));
  }
  return {apply(read_post_transform(node), score)};
}

/// One machine tells each pair of classes apart, in the order (0, 1), (0, 2), ..., (1, 2), ...
/// A class has a duel with each other class, in their order.
struct Duels {
  explicit Duels(int64_t classes) : pair_of_duel(classes * (classes - 1)) {
    is_second.resize(pair_of_duel.size());
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        const int64_t pair = std::ssize(first_of_pair);
        first_of_pair.push_back(i * (classes - 1) + j - 1);
        second_of_pair.push_back(j * (classes - 1) + i);
        pair_of_duel[first_of_pair.back()] = pair_of_duel[second_of_pair.back()] = pair;
        is_second[second_of_pair.back()] = 1;
      }
    }
  }

  Ints pair_of_duel;
  Ints is_second;
  Ints first_of_pair;
  Ints second_of_pair;
};

/// [rows, duels]: what the support vectors of each class add to each of its duels.
Value duel_terms(const NodeContext& node, const Ints& vectors_per_class, int64_t vector_count) {
  const Value kernel = similarities(node, vector_count);
  const Value coefficients = read_matrix(node, "coefficients", std::ssize(vectors_per_class) - 1);
  node.graph().require(Relation::kEqual, coefficients.dim(1), vector_count,
                       "the numbers of coefficients in a row and of support vectors");
  Values terms;
  int64_t first = 0;
  for (const int64_t count : vectors_per_class) {
    terms.push_back(
        row_products(slice(kernel, 1, first, count), slice(coefficients, 1, first, count)));
    first += count;
  }
  return concat(terms, 1);
}

/// Platt's sigmoid for each pair, kept away from certainty, and then coupled.
Value class_probabilities(const NodeContext& node, Value margins, int64_t classes) {
  constexpr double kLeast = 1e-7;
  const int64_t pairs = classes * (classes - 1) / 2;
  const Value logits =
      margins * read_vector(node, "prob_a", pairs) + read_vector(node, "prob_b", pairs);
  const Value wins = clamp(unary(UnaryFn::kSigmoid, -logits), kLeast, 1 - kLeast);
  return node.graph().add(CouplePairs{classes}, {wins});
}

Values svm_classifier(const NodeContext& node) {
  Graph& graph = node.graph();
  const Tensor labels = read_labels(node);
  const int64_t classes = labels.size();
  const PostTransform transform = read_post_transform(node);
  const Ints vectors_per_class = node.get_ints("vectors_per_class");
  int64_t vector_count = 0;
  for (const int64_t count : vectors_per_class) {
    if (count < 0 || count > kMaxSize - vector_count) fail("a class cannot have {} vectors", count);
    vector_count += count;
  }
  if (vector_count == 0) {
    const Value scores =
        row_products(read_input(node), read_matrix(node, "coefficients", classes)) +
        read_vector(node, "rho", read_floats(node, "rho").size() == 1 ? 1 : classes);
    return {top_label(labels, scores), apply(transform, scores)};
  }
  if (classes < 2 || std::ssize(vectors_per_class) != classes) {
    fail("there are {} labels, and support vectors for {} classes", classes,
         vectors_per_class.size());
  }

  const Value rho = read_vector(node, "rho", classes * (classes - 1) / 2);
  const Duels duels(classes);
  const Value terms = duel_terms(node, vectors_per_class, vector_count);
  const Value margins = gather(terms, ints_constant(graph, duels.first_of_pair), 1) +
                        gather(terms, ints_constant(graph, duels.second_of_pair), 1) + rho;

  const Value first_wins = less(scalar_like(margins, 0), margins);
  const Value wins =
      binary(BinaryFn::kXor, gather(first_wins, ints_constant(graph, duels.pair_of_duel), 1),
             graph.add_constant(to_tensor(duels.is_second, DType::kBool)));
  const Value by_class = reshape(cast(wins, DType::kFloat32), {wins.dim(0), classes, classes - 1});
  const Value label = top_label(labels, squeeze(sum(by_class, {2}), {2}));

  if (!read_floats(node, "prob_a").empty()) {
    return {label, apply(transform, class_probabilities(node, margins, classes))};
  }
  return {label, apply(transform, classes == 2 ? concat({-margins, margins}, 1) : margins)};
}

}  // namespace

Operators ml_linear_operators() {
  return {
      {"LinearClassifier", 1, linear_classifier, kMlDomain},
      {"LinearRegressor", 1, linear_regressor, kMlDomain},
      {"SVMClassifier", 1, svm_classifier, kMlDomain},
      {"SVMRegressor", 1, svm_regressor, kMlDomain},
  };
}

}  // namespace kiln::frontend::onnx
