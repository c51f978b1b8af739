#include "compiler/passes/fuse.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/rewrite.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/moves.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

using Rewritten = std::optional<Value>;

/// A matmul or convolution whose result has one user, perhaps behind a reshape, and can take more
/// work into its epilogue. The stages of an epilogue have a fixed order.
class Producer {
 public:
  static std::optional<Producer> of(Value x, const FusedOps& ops) {
    if (const auto reshaped = x.match_sole<Reshape>()) x = reshaped->input(0);
    const EpilogueAttrs* epilogue =
        is_used_once(x) && is_float(x.dtype()) ? ops.epilogue_of(x.node().op()) : nullptr;
    return epilogue ? std::optional(Producer(x.node(), *epilogue, ops)) : std::nullopt;
  }

  bool can_add_program() const { return epilogue.post.steps.empty(); }
  bool can_add_residual() const { return can_add_program() && !epilogue.clamps() && !residual; }
  bool can_add_bias() const { return can_add_program() && !epilogue.clamps() && !bias; }
  Dim channels() const { return node_->output().dim(-1); }

  /// Adds the changed node, and gives its result this shape.
  Value build(const Dims& shape) const {
    Graph& graph = node_->graph();
    graph.set_origin(node_->origin());
    Values inputs = node_->inputs();
    inputs.at(2) = bias;
    inputs.at(3) = residual;
    return reshape(graph.add(ops_->with_epilogue(node_->op(), epilogue), inputs), shape);
  }

  Value bias;
  Value residual;
  EpilogueAttrs epilogue;

 private:
  Producer(Node& node, EpilogueAttrs current, const FusedOps& ops)
      : bias(node.input(2)),
        residual(node.input(3)),
        epilogue(std::move(current)),
        node_(&node),
        ops_(&ops) {}

  Node* node_;
  const FusedOps* ops_;
};

Rewritten fuse_addend(Node& node, const FusedOps& ops) {
  const auto* op = node.op().as<Binary>();
  // A kernel starts its sums from the bias, and so would round them once for each term.
  if (!op || op->fn != BinaryFn::kAdd || adds_rounding_offset(node.output())) return std::nullopt;
  const Dims shape = node.output().shape();
  for (const int side : {0, 1}) {
    std::optional<Producer> producer = Producer::of(node.input(side), ops);
    const Value addend = node.input(1 - side);
    if (!producer || node.input(side).shape() != shape) continue;
    const bool is_bias = addend.type().size() == 1
                             ? addend.is_invariant()
                             : shape.back() == producer->channels() &&
                                   is_vector_along(addend, shape, std::ssize(shape) - 1);
    if (is_bias && producer->can_add_bias()) {
      producer->bias = as_vector(addend, producer->channels());
    } else if (addend.shape() == shape && producer->can_add_residual()) {
      producer->residual = addend;
    } else {
      continue;
    }
    return producer->build(shape);
  }
  return std::nullopt;
}

Rewritten fuse_clamp(Node& node, const FusedOps& ops) {
  const auto* op = node.op().as<Binary>();
  if (!op) return std::nullopt;
  const auto bound = match_with_scalar(node.output(), op->fn);
  std::optional<Producer> producer = bound ? Producer::of(bound->x, ops) : std::nullopt;
  if (!producer || !producer->can_add_program() || std::isnan(bound->scalar)) return std::nullopt;
  EpilogueAttrs& epilogue = producer->epilogue;
  const auto limit = static_cast<float>(bound->scalar);
  if (op->fn == BinaryFn::kMin) {
    epilogue.high = std::min(epilogue.high, limit);
  } else if (op->fn == BinaryFn::kMax) {
    epilogue.low = std::max(epilogue.low, limit);
    epilogue.high = std::max(epilogue.high, limit);
  } else {
    return std::nullopt;
  }
  return producer->build(node.output().shape());
}

Rewritten fuse_program(Node& node, const FusedOps& ops) {
  const ElementwiseProgram* program = ops.program_of(node.op());
  if (!program || program->inputs != 1 || !is_float(node.output().dtype())) return std::nullopt;
  std::optional<Producer> producer = Producer::of(node.input(0), ops);
  if (!producer || !producer->can_add_program()) return std::nullopt;
  producer->epilogue.post = *program;
  return producer->build(node.output().shape());
}

bool is_byte(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }

/// Gathers the steps of several nodes, each after those that it reads, into one program.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(const FusedOps& ops) : reads_bytes_(ops.has_masks) {}

  void add(const Node& node, const ElementwiseProgram& program) {
    std::vector<Operand> operands;
    for (const Value input : node.inputs())
      operands.push_back(operand(reads_bytes_ ? before_widening(input) : input));
    for (const float constant : program.constants) operands.push_back(operand(constant));
    for (const ElementwiseProgram::Step& step : program.steps) {
      steps_.push_back({step.fn, operands[step.a],
                        step.is_unary() ? std::nullopt : std::optional(operands[step.b])});
      operands.push_back({Operand::kStep, static_cast<int>(steps_.size()) - 1});
    }
    computed_ = {node.output(), operands.back()};
  }

  /// Null if the program is past its limits.
  Rewritten build(const Type& result, const FusedOps& ops) const {
    if (inputs_.empty() || inputs_.size() > ElementwiseProgram::kMaxInputs ||
        steps_.size() > ElementwiseProgram::kMaxSteps) {
      return std::nullopt;
    }
    const std::array<size_t, 3> first = {0, inputs_.size(), inputs_.size() + constants_.size()};
    const auto number = [&](Operand x) { return static_cast<int>(first.at(x.table)) + x.index; };
    ElementwiseProgram program{static_cast<int>(inputs_.size()), constants_};
    for (const Step& step : steps_) {
      program.steps.push_back(
          {step.fn, number(step.a), step.b ? number(*step.b) : ElementwiseProgram::Step::kNone});
    }
    return inputs_[0].graph().add(ops.make_program(program, result), inputs_);
  }

 private:
  struct Operand {
    enum Table : uint8_t { kInput, kConstant, kStep } table;
    int index;
  };
  struct Step {
    uint8_t fn;
    Operand a;
    std::optional<Operand> b;
  };

  /// The bytes, if `x` is their cast to float32.
  static Value before_widening(Value x) {
    const bool widens =
        x.match<Cast>() && x.dtype() == DType::kFloat32 && is_byte(x.node().input(0).dtype());
    return widens ? x.node().input(0) : x;
  }

  Operand operand(float constant) {
    constants_.push_back(constant);
    return {Operand::kConstant, static_cast<int>(constants_.size()) - 1};
  }

  Operand operand(Value value) {
    if (value == computed_.first) return computed_.second;
    const std::optional<double> scalar = scalar_value(value);
    if (scalar && value.dtype() != DType::kBool) return operand(static_cast<float>(*scalar));
    const auto index = std::ranges::find(inputs_, value) - inputs_.begin();
    if (index == std::ssize(inputs_)) inputs_.push_back(value);
    return {Operand::kInput, static_cast<int>(index)};
  }

  bool reads_bytes_;
  Values inputs_;
  std::vector<float> constants_;
  std::vector<Step> steps_;
  std::pair<Value, Operand> computed_;
};

using ProgramStep = ElementwiseProgram::Step;

ProgramStep step(UnaryFn fn, int a) { return {static_cast<uint8_t>(fn), a}; }
ProgramStep step(BinaryFn fn, int a, int b) { return {static_cast<uint8_t>(fn), a, b}; }

std::optional<ElementwiseProgram> arithmetic_program(const Node& node, const FusedOps& ops) {
  const auto* unary = node.op().as<Unary>();
  const auto* binary = node.op().as<Binary>();
  if ((!unary && !(binary && is_fusable(binary->fn))) || !is_float(node.output().dtype()) ||
      !ops.takes(node)) {
    return std::nullopt;
  }
  return unary ? ElementwiseProgram{1, {}, {step(unary->fn, 0)}}
               : ElementwiseProgram{2, {}, {step(binary->fn, 0, 1)}};
}

ElementwiseProgram selection(const Node& select) {
  using enum BinaryFn;
  const auto is_all_zero_bits = [&](int input) {
    const std::optional<double> value = scalar_value(select.input(input));
    return value == 0.0 && !std::signbit(*value);
  };
  if (is_all_zero_bits(2)) return {3, {}, {step(kAnd, 0, 1)}};
  if (is_all_zero_bits(1)) return {3, {}, {step(UnaryFn::kNot, 0), step(kAnd, 3, 2)}};
  return {3, {}, {step(kXor, 1, 2), step(kAnd, 0, 3), step(kXor, 4, 2)}};
}

/// For a node that makes bools of float32, combines bools, or selects by them.
std::optional<ElementwiseProgram> mask_program(const Node& node) {
  if (!is_elementwise(node.op())) return std::nullopt;
  const DType from = node.inputs().back().dtype(), to = node.output().dtype();
  const bool reads_floats = from == DType::kFloat32, reads_bools = from == DType::kBool;
  if (!reads_floats && !reads_bools) return std::nullopt;
  if (node.op().as<Select>()) return selection(node);
  if (const auto* unary = node.op().as<Unary>()) {
    if (unary->fn != (reads_floats ? UnaryFn::kIsNan : UnaryFn::kNot)) return std::nullopt;
    return ElementwiseProgram{1, {}, {step(unary->fn, 0)}};
  }
  if (const auto* binary = node.op().as<Binary>()) {
    if (!handles_masks(binary->fn) || is_comparison(binary->fn) != reads_floats)
      return std::nullopt;
    return ElementwiseProgram{2, {}, {step(binary->fn, 0, 1)}};
  }
  if (reads_floats && to == DType::kBool) {
    return ElementwiseProgram{1, {0}, {step(BinaryFn::kEqual, 0, 1), step(UnaryFn::kNot, 2)}};
  }
  if (reads_bools && to == DType::kFloat32)
    return ElementwiseProgram{1, {1}, {step(BinaryFn::kAnd, 0, 1)}};
  return std::nullopt;
}

Rewritten to_program(Node& node, const FusedOps& ops) {
  std::optional<ElementwiseProgram> program = arithmetic_program(node, ops);
  if (!program && ops.has_masks) program = mask_program(node);
  if (!program) return std::nullopt;
  ProgramBuilder builder(ops);
  builder.add(node, *program);
  return builder.build(node.output().type(), ops);
}

/// A program that gives bools can as well give bytes.
Rewritten fuse_cast_of_masks(Node& node, const FusedOps& ops) {
  if (!node.op().as<Cast>() || !is_byte(node.output().dtype())) return std::nullopt;
  const Value x = node.input(0);
  const ElementwiseProgram* program = ops.program_of(x.node().op());
  if (!program || x.dtype() != DType::kBool || !is_used_once(x)) return std::nullopt;
  return node.graph().add(ops.make_program(*program, node.output().type()), x.node().inputs());
}

/// Takes in a program that nothing else reads, unless broadcasting would repeat its work.
Rewritten merge_programs(Node& node, const FusedOps& ops) {
  const ElementwiseProgram* outer = ops.program_of(node.op());
  if (!outer) return std::nullopt;
  for (const Value input : node.inputs()) {
    const ElementwiseProgram* inner = ops.program_of(input.node().op());
    if (!inner || !is_used_once(input) || is_byte(input.dtype()) ||
        input.type().size() != node.output().type().size() ||
        input.is_invariant() != node.output().is_invariant()) {
      continue;
    }
    ProgramBuilder builder(ops);
    builder.add(input.node(), *inner);
    builder.add(node, *outer);
    if (const Rewritten merged = builder.build(node.output().type(), ops)) return merged;
  }
  return std::nullopt;
}

Rule rule(Rewritten (*fuse)(Node&, const FusedOps&), const FusedOps& ops) {
  return Rule([fuse, &ops](Node& node) {
    const Rewritten result = fuse(node, ops);
    return result ? Values{*result} : Values{};
  });
}

}  // namespace

void fuse_epilogues(Graph& graph, const FusedOps& ops) {
  rewrite(graph, {rule(fuse_addend, ops), rule(fuse_clamp, ops)});
}

void fuse_elementwise(Graph& graph, const FusedOps& ops) {
  rewrite(graph, {rule(to_program, ops), rule(merge_programs, ops), rule(fuse_cast_of_masks, ops)});
  rewrite(graph, {rule(fuse_program, ops)});
}

}  // namespace kiln
