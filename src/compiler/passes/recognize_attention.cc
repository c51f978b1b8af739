#include <cmath>

#include "common/op_defs/normalize.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/shape.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/recognize.h"

// Between the product of queries and keys and the softmax, exporters scale the scores, add biases
// and masks, replace some by a constant and regroup the heads, in any order. All of that becomes
// the op's scale and its one mask.

namespace kiln {
namespace {

/// Above this, a constant in place of a score is not meant to hide it.
constexpr double kHighestFill = -100;

Dims leading(const Dims& shape) { return {shape.begin(), shape.end() - 2}; }

/// `front`, and then the last two axes of `x`.
Dims with_matrix_of(Dims front, Value x) {
  front.insert(front.end(), {x.dim(-2), x.dim(-1)});
  return front;
}

/// The operand of a reshape that regroups only the axes before the last two, or null.
Value before_regrouping(Value x) {
  const auto reshaped = x.match<Reshape>();
  const Value from = reshaped ? reshaped->input(0) : Value();
  const bool regroups = from && from.rank() >= 2 && x.rank() >= 2 && from.dim(-1) == x.dim(-1) &&
                        from.dim(-2) == x.dim(-2);
  return regroups ? from : Value();
}

/// Sees through casts to and from half precision, which the fused op does without.
Value before_rounding(Value x) {
  const auto is_half_or_single = [](DType dtype) {
    return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16;
  };
  Value source = x;
  while (source.match<Cast>() && is_half_or_single(source.node().input(0).dtype())) {
    source = source.node().input(0);
    if (source.dtype() == DType::kFloat32) return source;
  }
  return x;
}

/// One change to the scores, which makes `result`. With no member set, it leaves their values.
struct ScoreStep {
  Value result;
  double factor = 1;
  /// Multiplies each query's scores alike.
  Value query_factor;
  Value addend;
  /// Where this is `fills_where`, a score becomes `fill`.
  Value condition;
  bool fills_where = true;
  double fill = 0;
};

/// The product, and the steps that follow it in order.
struct Scores {
  Node* product;
  std::vector<ScoreStep> steps;
};

std::optional<Scores> match_scores(Value value, int steps_left) {
  if (!is_used_once(value) || steps_left == 0) return std::nullopt;
  if (value.match<MatMul>()) return Scores{&value.node()};
  const auto after = [&](Value before, ScoreStep step) {
    std::optional<Scores> scores = match_scores(before, steps_left - 1);
    step.result = value;
    if (scores) scores->steps.push_back(step);
    return scores;
  };
  if (const Value from = before_regrouping(value)) return after(from, {});
  if (const Value from = before_rounding(value); from != value) return after(from, {});
  if (const auto scaled = match_with_scalar(value, BinaryFn::kMul)) {
    return after(scaled->x, {.factor = scaled->scalar});
  }
  if (const auto scaled = match_with_scalar(value, BinaryFn::kDiv)) {
    return after(scaled->x, {.factor = 1 / scaled->scalar});
  }
  if (const auto scaled = match_binary(value, BinaryFn::kMul)) {
    for (const auto& [scores, factor] :
         {std::pair(scaled->a, scaled->b), std::pair(scaled->b, scaled->a)}) {
      if (scores.match<MatMul>() && factor.constant() && factor.rank() > 0 && factor.dim(-1) == 1 &&
          scores.shape() == value.shape()) {
        return after(scores, {.query_factor = factor});
      }
    }
  }
  if (const auto sum = match_binary(value, BinaryFn::kAdd)) {
    std::optional<Scores> scores = after(sum->a, {.addend = sum->b});
    return scores ? scores : after(sum->b, {.addend = sum->a});
  }
  for (const int side : {1, 2}) {
    const auto select = value.match<Select>();
    const double fill = select ? scalar_value(select->input(side)).value_or(0) : 0;
    if (!(fill <= kHighestFill)) continue;
    return after(select->input(3 - side),
                 {.condition = select->input(0), .fills_where = side == 1, .fill = fill});
  }
  return std::nullopt;
}

/// Whether one mask can stand for the steps: see `Attention::mask_hides`.
bool fit_one_mask(const std::vector<ScoreStep>& steps) {
  std::optional<double> fill;
  for (const ScoreStep& step : steps) {
    if (fill && (step.condition || step.factor != 1 || (step.addend && *fill > kHidingMask)))
      return false;
    if (step.condition) fill = step.fill;
  }
  return true;
}

/// The sum of what the steps add and hide, in the shape that the scores had when it last changed.
class MaskBuilder {
 public:
  explicit MaskBuilder(Dims heads) : heads_(std::move(heads)) {}

  void apply(const ScoreStep& step, Attention& op) {
    if (mask_ && step.factor != 1) mask_ = mask_ * step.factor;
    if (step.addend || step.condition) regroup(leading(step.result.shape()));
    if (step.addend) mask_ = mask_ ? mask_ + step.addend : step.addend;
    if (!step.condition) return;
    op.mask_hides = true;
    if (step.fill > kHidingMask)
      op.hidden_scale = std::exp2(std::floor(std::log2(step.fill / kHidingMask)) - 1);
    const Value hidden = scalar_like(step.result, step.fill / op.hidden_scale);
    const Value kept = mask_ ? mask_ : scalar_like(step.result, 0);
    mask_ = step.fills_where ? select(step.condition, hidden, kept)
                             : select(step.condition, kept, hidden);
  }

  /// Gives the scores two leading axes, the batch and the heads, and returns those.
  Dims finish(Value q) {
    // Queries are more likely to be read in place in the shape that they had.
    const Value grouped = before_regrouping(q);
    if (heads_.size() == 1 && grouped && grouped.rank() == 4 && is_same_for_all_heads() &&
        q.dim(0) == heads_[0]) {
      regroup(leading(grouped.shape()));
    }
    while (heads_.size() < 2) heads_.insert(heads_.begin(), 1);
    regroup({product(std::span(heads_).first(heads_.size() - 1)), heads_.back()});
    return heads_;
  }

  Value mask() const { return mask_; }

 private:
  bool is_same_for_all_heads() const {
    return !mask_ || mask_.rank() <= 2 || product(leading(mask_.shape())) == 1;
  }

  void regroup(const Dims& heads) {
    if (mask_ && mask_.rank() > 2 && heads != heads_) {
      mask_ = is_same_for_all_heads() ? reshape(mask_, with_matrix_of({}, mask_))
                                      : reshape(expand(mask_, with_matrix_of(heads_, mask_)),
                                                with_matrix_of(heads, mask_));
    }
    heads_ = heads;
  }

  Dims heads_;
  Value mask_;
};

/// The softmax that gives a matmul its weights.
struct Weights {
  Value softmax;
  /// Whether it passes through select(isnan(p), 0, p): how exporters give zeros for a masked row.
  bool is_guarded = false;
};

std::optional<Weights> match_weights(Value value) {
  Weights weights;
  for (size_t uses = 1; value.uses().size() == uses;) {
    if (const auto softmax = value.match<Softmax>()) {
      if (softmax->op.log || softmax->op.axis != value.rank() - 1 || value.rank() < 2) break;
      weights.softmax = value;
      return weights;
    }
    const auto select = value.match<Select>();
    const Value tested = select ? match_unary(select->input(0), UnaryFn::kIsNan) : Value();
    uses = 1;
    if (tested && scalar_value(select->input(1)) == 0.0 &&
        select->input(2).rank() == value.rank()) {
      value = select->input(2);
      if (before_rounding(tested) != before_rounding(value)) break;
      weights.is_guarded = true;
      uses = tested == value || before_rounding(value) == value ? 2 : 1;
    } else if (const Value from = before_regrouping(value)) {
      value = from;
    } else if (const Value wide = before_rounding(value); wide != value) {
      value = wide;
    } else {
      break;
    }
  }
  return std::nullopt;
}

std::optional<Value> recognize_attention(Match<MatMul> match) {
  constexpr int kMaxSteps = 10;
  const Value v = match.input(1);
  const auto weights = v.dtype() == DType::kFloat32 ? match_weights(match.input(0)) : std::nullopt;
  const auto scores =
      weights ? match_scores(weights->softmax.node().input(0), kMaxSteps) : std::nullopt;
  if (!scores || !fit_one_mask(scores->steps)) return std::nullopt;
  WithScalar q = without_scaling(scores->product->input(0));
  const WithScalar k = without_scaling(scores->product->input(1));
  double scale = q.scalar * k.scalar;
  for (const ScoreStep& step : scores->steps) scale *= step.factor;

  // No mask may add heads or queries. A matrix that all heads share is quicker in a plain matmul.
  const Dims heads = leading(scores->product->output().shape());
  const Dims result_heads = leading(match.output().shape());
  if (!std::isnormal(static_cast<float>(scale)) || q.x.rank() != k.x.rank() ||
      v.rank() != match.input(0).rank() || product(heads) != product(result_heads) ||
      leading(match.input(0).shape()) != result_heads || match.output().dim(-2) != q.x.dim(-2)) {
    return std::nullopt;
  }
  Graph& graph = match.node.graph();
  graph.facts().equate_namesakes(k.x.dim(-1), v.dim(-2),
                                 [&] { return graph.origin().text() + ": the lengths"; });
  if (k.x.dim(-1) != v.dim(-2)) return std::nullopt;

  for (const ScoreStep& step : scores->steps) {
    if (step.query_factor) q.x = q.x * step.query_factor;
  }
  Attention op{.scale = static_cast<float>(scale), .zero_masked_rows = weights->is_guarded};
  MaskBuilder builder(heads);
  for (const ScoreStep& step : scores->steps) builder.apply(step, op);
  const Dims front = builder.finish(q.x);
  const auto by_head = [&](Value x, const Dims& own) {
    return reshape(expand(x, with_matrix_of(own, x)), with_matrix_of(front, x));
  };
  const Value result = attention(op, by_head(q.x, heads), by_head(swap_axes(k.x, -1, -2), heads),
                                 by_head(v, result_heads), builder.mask());
  return reshape(result, match.output().shape());
}

/// [batch, groups, length, depth], if `x` repeats each of those heads in a run. Otherwise null.
Value before_repeating(Value x) {
  const Value spread = before_regrouping(x) ? before_regrouping(x) : x;
  const auto expanded = spread.match<Expand>();
  if (!expanded || spread.rank() < 4 || spread.rank() > 5 || spread.dim(0) != x.dim(0)) return {};
  Dims once = spread.shape();
  once.end()[-3] = 1;
  if (expanded->input(0).shape() != once) return {};
  const Value heads = before_regrouping(expanded->input(0));
  return reshape(heads ? heads : expanded->input(0), with_matrix_of({once[0], once[1]}, x));
}

std::optional<Value> read_shared_heads(Match<Attention> match) {
  const Value k = before_repeating(match.input(1));
  const Value v = k ? before_repeating(match.input(2)) : Value();
  if (!v || k.dim(1) != v.dim(1)) return std::nullopt;
  return attention(match.op, match.input(0), k, v, match.input(3));
}

}  // namespace

void share_heads(Graph& graph) { rewrite(graph, {read_shared_heads}); }

Rules attention_rules() { return {recognize_attention}; }

}  // namespace kiln
