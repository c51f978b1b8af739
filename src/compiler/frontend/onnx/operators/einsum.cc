#include <algorithm>

#include "compiler/frontend/onnx/node_context.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"

// Einsum becomes transposes, sums and matmuls, with its operands taken from left to right.

namespace kiln::frontend::onnx {
namespace {

/// One character for each axis. The axes under an ellipsis have the codes from `kMaxRank` down to
/// 1, aligned at the end so that they broadcast.
using Labels = std::string;

struct EinsumTerm {
  Value value;
  Labels labels;

  int64_t axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Dim size(char label) const { return value.dim(axis(label)); }
  Dims sizes(const Labels& some) const {
    Dims result;
    for (const char label : some) result.push_back(size(label));
    return result;
  }
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels common(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

Labels ellipsis_labels(int64_t count) {
  Labels labels;
  for (; count > 0; --count) labels.push_back(static_cast<char>(count));
  return labels;
}

constexpr std::string_view kEllipsis = "...";

/// The labels of one side or operand, where an ellipsis stands for `hidden` axes.
Labels parse_labels(std::string text, int64_t hidden) {
  const size_t ellipsis = text.find(kEllipsis);
  if (ellipsis != std::string::npos) text.erase(ellipsis, kEllipsis.size());
  for (const char c : text) {
    if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z')) fail("'{}' cannot label an axis", c);
  }
  return ellipsis == std::string::npos ? text : text.insert(ellipsis, ellipsis_labels(hidden));
}

struct Equation {
  std::vector<EinsumTerm> terms;
  Labels result;
};

Equation parse_equation(std::string text, const Values& operands) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string left = text.substr(0, arrow) + ",";
  if (const auto count = std::count(left.begin(), left.end(), ','); count != operands.size()) {
    fail("it has {} terms for {} inputs", count, operands.size());
  }

  Equation equation;
  Labels all;
  int64_t most_hidden = 0;
  size_t begin = 0;
  for (const Value operand : operands) {
    const std::string term = left.substr(begin, left.find(',', begin) - begin);
    begin += term.size() + 1;
    const int64_t hidden = operand.rank() - std::ssize(parse_labels(term, 0));
    const Labels labels = parse_labels(term, hidden);
    if (labels.size() != operand.rank()) fail("'{}' does not fit {}", term, operand.type().text());
    equation.terms.push_back({operand, labels});
    all += labels;
    most_hidden = std::max(most_hidden, hidden);
  }

  Labels& result = equation.result;
  if (arrow == std::string::npos) {
    result = ellipsis_labels(most_hidden);
    for (char label = 'A'; label <= 'z'; ++label) {
      if (std::count(all.begin(), all.end(), label) == 1) result.push_back(label);
    }
    return equation;
  }
  result = parse_labels(text.substr(arrow + 2), most_hidden);
  for (const char label : result) {
    if (!has(all, label)) fail("no input has the result's label '{}'", label);
    if (result.find(label) != result.rfind(label)) fail("the result repeats '{}'", label);
  }
  return equation;
}

Value arranged(const EinsumTerm& term, const Labels& order) {
  Ints perm;
  for (const char label : order) perm.push_back(term.axis(label));
  return transpose(term.value, perm);
}

/// Leaves one axis for each label, by taking the diagonal of any two that share one.
EinsumTerm with_distinct_labels(EinsumTerm term) {
  for (const char label : Labels(term.labels)) {
    const int64_t first = term.axis(label);
    const auto second = static_cast<int64_t>(term.labels.rfind(label));
    if (first == second) continue;
    const Dim size = term.value.dim(first);
    term.value.graph().require(Relation::kEqual, size, term.value.dim(second),
                               "the sizes of two axes with one label");
    const Value adjacent = swap_axes(term.value, first + 1, second);
    term.value = slice(flatten(adjacent, first, first + 2), first, 0, size, size + 1);
    term.labels[second] = term.labels[first + 1];
    term.labels.erase(first + 1, 1);
  }
  return term;
}

/// Sums over the axes whose labels are not `needed`.
EinsumTerm summed(const EinsumTerm& term, const Labels& needed) {
  Ints axes;
  for (const char label : without(term.labels, needed)) axes.push_back(term.axis(label));
  return {squeeze(sum(term.value, axes), axes), common(term.labels, needed)};
}

/// Shaped to broadcast against the axes of `order`, which has all of the term's labels.
Value aligned(const EinsumTerm& term, const Labels& order) {
  Dims shape;
  for (const char label : order) shape.push_back(has(term.labels, label) ? term.size(label) : 1);
  return reshape(arranged(term, common(order, term.labels)), shape);
}

/// [batch..., rows, columns], with the axes of `rows` merged, and those of `columns`.
Value as_matrices(const EinsumTerm& term, const Labels& batch, const Labels& rows,
                  const Labels& columns) {
  Dims shape = term.sizes(batch);
  shape.push_back(product(term.sizes(rows)));
  shape.push_back(product(term.sizes(columns)));
  return reshape(arranged(term, batch + rows + columns), shape);
}

/// The product of two terms, summed over every label that is not `needed` later.
EinsumTerm contract(EinsumTerm a, EinsumTerm b, const Labels& needed) {
  // A label that one side only broadcasts along can be summed on each side alone.
  Labels inner = without(common(a.labels, b.labels), needed);
  std::erase_if(inner, [&](char label) { return a.size(label) == 1 || b.size(label) == 1; });
  a = summed(a, needed + inner);
  b = summed(b, needed + inner);
  const Labels batch = without(common(a.labels, b.labels), inner);
  const Labels rows = without(a.labels, b.labels);
  const Labels columns = without(b.labels, a.labels);
  const Labels labels = batch + rows + columns;
  if (inner.empty()) return {aligned(a, labels) * aligned(b, labels), labels};

  for (const char label : inner) {
    a.value.graph().require(Relation::kEqual, a.size(label), b.size(label),
                            "the sizes of two axes with one label");
  }
  const Value left = as_matrices(a, batch, rows, inner);
  const Value result = matmul(left, as_matrices(b, batch, inner, columns));
  Dims shape(result.shape().begin(), result.shape().end() - 2);
  for (const char label : rows) shape.push_back(a.size(label));
  for (const char label : columns) shape.push_back(b.size(label));
  return {reshape(result, shape), labels};
}

Values import_einsum(const NodeContext& node) {
  const auto text = node.get<std::string>("equation");
  const Equation equation = with_context([&] { return fmt::format("the equation '{}'", text); },
                                         [&] { return parse_equation(text, node.inputs()); });
  const std::vector<EinsumTerm>& terms = equation.terms;
  EinsumTerm total = with_distinct_labels(terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = equation.result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    total = contract(total, with_distinct_labels(terms[i]), needed);
  }
  return {arranged(summed(total, equation.result), equation.result)};
}

}  // namespace

Operators einsum_operators() { return {{"Einsum", 12, import_einsum}}; }

}  // namespace kiln::frontend::onnx
