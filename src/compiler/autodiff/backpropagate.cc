#include "compiler/autodiff/backpropagate.h"

#include <algorithm>
#include <map>
#include <utility>

#include "common/op_defs/quantize.h"
#include "compiler/autodiff/builders.h"
#include "compiler/autodiff/rules.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/shape.h"

namespace kiln {
namespace {

/// The gradients of a split's parts are each padded with zeros to the whole. If that is what the
/// terms are, their sum is a concatenation. Otherwise this gives null.
Value joined_parts(Values terms, const Dims& shape) {
  const auto first = terms[0].match<Pad>();
  if (!first) return {};
  const int64_t axis = std::ranges::mismatch(first->input(0).shape(), shape).in2 - shape.begin();
  if (axis == std::ssize(shape)) return {};
  const SizeFacts& facts = first->node.graph().facts();
  Values parts;
  Dim end = 0;
  const auto comes_next = [&](Value term) {
    const auto padded = term.match<Pad>();
    if (!padded || padded->op.mode != Pad::Mode::kConstant) return false;
    Dims before(shape.size(), 0);
    Dims after = before;
    before[axis] = end;
    after[axis] = shape[axis] - end - padded->input(0).dim(axis);
    const auto same = [&](const Dim& a, const Dim& b) { return facts.resolve(a) == b; };
    return scalar_value(padded->input(1)) == 0.0 &&
           std::ranges::equal(padded->op.before, before, same) &&
           std::ranges::equal(padded->op.after, after, same);
  };
  while (!terms.empty()) {
    const auto next = std::ranges::find_if(terms, comes_next);
    if (next == terms.end()) return {};
    end = end + parts.emplace_back(next->node().input(0)).dim(axis);
    terms.erase(next);
  }
  return end == shape[axis] ? concat(parts, axis) : Value();
}

/// The gradients of the values that depend on a variable.
class Tape {
 public:
  Gradient& watch(Value value) { return gradients_[{&value.node(), value.index()}]; }

  /// Null unless the value depends on a variable.
  Gradient* find(Value value) {
    if (!value) return nullptr;
    const auto found = gradients_.find({&value.node(), value.index()});
    return found == gradients_.end() ? nullptr : &found->second;
  }

  /// Takes `seed`, the gradient of `result`, back through the nodes from `first` to the last.
  void run(Graph::Position first, Value result, Value seed) {
    std::vector<const Node*> path;
    for (auto node = first; node != result.graph().insertion_point(); ++node) {
      if (std::ranges::none_of(node->inputs(), [&](Value x) { return find(x); })) continue;
      path.push_back(&*node);
      for (const Value output : node->outputs()) {
        if (carries_gradient(output)) watch(output);
      }
    }
    if (Gradient* gradient = find(result)) gradient->terms.push_back(seed);
    for (auto node = path.rbegin(); node != path.rend(); ++node) step_back(**node);
  }

 private:
  /// Floats have gradients, alone or in containers. So do quantized numbers, which stand for
  /// floats: they must meet an error, and not end a path in silence as indices and conditions do.
  bool carries_gradient(Value value) {
    if (is_float(value.dtype()) || value.node().op().as<Quantize>()) return true;
    const auto is_quantized = [&](Value x) { return find(x) && x.dtype() == value.dtype(); };
    return std::ranges::any_of(value.node().inputs(), is_quantized);
  }

  void step_back(const Node& node);

  std::map<std::pair<const Node*, int>, Gradient> gradients_;
};

class TapeEntry final : public Backward {
 public:
  TapeEntry(Tape& tape, const Node& node, Values gradients)
      : tape_(tape),
        node_(node),
        gradients_(std::move(gradients)),
        answered_(node.inputs().size()) {}

  const Node& node() const override { return node_; }
  Value gradient(int output) const override { return gradients_.at(output); }
  bool wants(int index) const override { return tape_.find(input(index)) != nullptr; }

  void give(int index, Value term) override {
    if (Gradient* gradient = answer(index)) {
      gradient->terms.push_back(cast(reshape(term, input(index).shape()), input(index).dtype()));
    }
  }

  void give_summed(int index, Value term) override {
    if (wants(index)) give(index, sum_to(term, input(index).shape()));
  }

  void give_rows(int index, Value indices, Value rows) override {
    if (Gradient* gradient = answer(index)) {
      gradient->indices.push_back(indices);
      gradient->rows.push_back(cast(rows, input(index).dtype()));
    }
  }

  void give_zero(int index) override { answer(index); }

  void require_all_answered() const {
    for (int index = 0; index < std::ssize(answered_); ++index) {
      if (!wants(index) || answered_[index]) continue;
      const std::string& name = input(index).name();
      fail("{} has no gradient{}", node_.origin().text(),
           name.empty() ? "" : fmt::format(" with respect to '{}'", name));
    }
  }

 private:
  Gradient* answer(int index) {
    Gradient* gradient = tape_.find(input(index));
    if (gradient) answered_[index] = true;
    return gradient;
  }

  Tape& tape_;
  const Node& node_;
  Values gradients_;
  std::vector<bool> answered_;
};

void Tape::step_back(const Node& node) {
  Graph& graph = node.graph();
  const Origin& origin = node.origin();
  graph.set_origin({origin.name, origin.op_type + "Grad"});
  Values gradients;
  for (const Value output : node.outputs()) {
    const Gradient* gradient = find(output);
    gradients.push_back(gradient && !gradient->is_zero() ? gradient->dense(output) : Value());
  }
  if (std::ranges::all_of(gradients, [](Value gradient) { return !gradient; })) return;

  const GradientRule* rule = find_gradient_rule(node.op());
  if (!rule && node.op().has_decomposition()) {
    // The node itself stays whole. Of its pieces, only those that the gradient reads will be run.
    const auto last = std::prev(graph.insertion_point());
    graph.set_origin(origin);
    const Value pieces = node.op().decomposed(node.inputs());
    return run(std::next(last), pieces, reshape(gradients[0], pieces.shape()));
  }
  TapeEntry step(*this, node, std::move(gradients));
  if (rule) {
    with_context([&] { return "the gradient of " + origin.text(); }, [&] { rule->apply(step); });
  }
  step.require_all_answered();
}

}  // namespace

Value Gradient::dense(Value value) const {
  Value total = terms.empty() ? zeros_like(value) : Value();
  if (terms.size() > 1) total = joined_parts(terms, value.shape());
  if (!total) {
    for (const Value term : terms) total = total ? total + term : term;
  }
  for (size_t i = 0; i < rows.size(); ++i) total = add_rows(total, indices[i], rows[i]);
  return total;
}

std::vector<Gradient> backpropagate(Value result, const Values& variables) {
  Graph& graph = result.graph();
  graph.insert_at_end();
  const Origin origin = graph.origin();
  Tape tape;
  for (const Value variable : variables) tape.watch(variable);
  tape.run(graph.begin(), result, filled(graph, result.shape(), 1, result.dtype()));
  graph.set_origin(origin);

  std::vector<Gradient> gradients;
  for (const Value variable : variables) gradients.push_back(tape.watch(variable));
  return gradients;
}

}  // namespace kiln
