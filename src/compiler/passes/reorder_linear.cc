#include "compiler/passes/reorder_linear.h"

#include <algorithm>
#include <numeric>

#include "compiler/ops/linear.h"
#include "compiler/ops/sampling.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/window.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/patterns.h"

namespace kiln {
namespace {

using Rewritten = std::optional<Value>;

/// With fewer input channels, a convolution costs less than the passes that moving it can add.
constexpr int64_t kLeastChannels = 32;

bool has_no_padding(const Window& window) {
  const Dims none(window.rank(), 0);
  return window.pads_before == none && window.pads_after == none;
}

/// Whether it is a float32 matmul of each pixel's channels, by weights of a known size.
bool is_pointwise(Match<Conv> conv) {
  const Window& window = conv.op.window;
  return conv.op.groups == 1 && product(window.size) == 1 && product(window.strides) == 1 &&
         has_no_padding(window) && conv.input(1).constant() &&
         conv.output().dtype() == DType::kFloat32;
}

bool is_enlarged(Value x) {
  const auto resize = x.match_sole<Resample>();
  return resize && resize->op.axis >= 2 && resize->op.mapping != Resample::Mapping::kCrop &&
         usually_grows(*resize) && provably_at_most(kLeastChannels, x.dim(1));
}

Rewritten convolve_before_resize(Match<Conv> conv) {
  if (conv.op.channels_last || !is_pointwise(conv) || !is_enlarged(conv.input(0)))
    return std::nullopt;
  const Node& resize = conv.input(0).node();
  Graph& graph = conv.node.graph();
  Values inputs = resize.inputs();
  inputs[0] = graph.add(conv.op, {inputs[0], conv.input(1)});
  graph.set_origin(resize.origin());
  return graph.add(resize.op(), inputs);
}

/// A convolution of joined channels is the sum of those of the parts.
Rewritten convolve_parts(Match<Conv> conv) {
  const auto joined = conv.input(0).match_sole<Concat>();
  if (!joined || joined->op.axis != 1 || conv.op.channels_last || !is_pointwise(conv))
    return std::nullopt;
  const Values& parts = joined->node.inputs();
  const auto has_known_channels = [](Value part) { return part.dim(1).constant().value_or(0) > 0; };
  if (std::ranges::none_of(parts, is_enlarged) || !std::ranges::all_of(parts, has_known_channels)) {
    return std::nullopt;
  }
  // The enlarged parts go first, so that the others can add them in their epilogues.
  Values enlarged, others;
  Dim first = 0;
  for (const Value part : parts) {
    Values& terms = is_enlarged(part) ? enlarged : others;
    terms.push_back(part.graph().add(conv.op, {part, slice(conv.input(1), 1, first, part.dim(1))}));
    first = first + part.dim(1);
  }
  enlarged.insert(enlarged.end(), others.begin(), others.end());
  return std::accumulate(enlarged.begin() + 1, enlarged.end(), enlarged[0]);
}

/// A value less its bias, which may be null.
struct Biased {
  Value sums;
  Value bias;
};

Biased without_bias(Value x, int64_t axis) {
  const auto sum = is_used_once(x) ? match_binary(x, BinaryFn::kAdd) : std::nullopt;
  return sum && is_vector_along(sum->b, sum->a.shape(), axis) ? Biased{sum->a, sum->b} : Biased{x};
}

Rewritten convolve_after_average(Match<Pool> pool) {
  const Biased input = without_bias(pool.input(0), 1);
  const auto conv = input.sums.match_sole<Conv>();
  const Window& window = pool.op.window;
  // An average that counts padding would scale the bias.
  const bool averages = pool.op.fn == Pool::Fn::kAverage ||
                        (pool.op.fn == Pool::Fn::kAverageWithPadding && has_no_padding(window));
  if (!conv || !averages || pool.op.channels_last || conv->op.channels_last ||
      !is_pointwise(*conv) || product(window.strides) == 1 ||
      !provably_at_most(kLeastChannels, input.sums.dim(1))) {
    return std::nullopt;
  }
  Graph& graph = pool.node.graph();
  const Value pooled = graph.add(pool.op, {conv->input(0)});
  graph.set_origin(conv->node.origin());
  const Value sums = graph.add(conv->op, {pooled, conv->input(1)});
  return input.bias ? sums + input.bias : sums;
}

/// The [inputs, outputs] by which the node multiplies the last axis of its operand, if it does.
std::optional<Ints> matrix_shape(const Node& node) {
  const Value y = node.output_count() == 1 ? node.output() : Value();
  const auto conv = y.match<Conv>();
  const bool multiplies = conv ? conv->op.channels_last && is_pointwise(*conv)
                               : y.match<MatMul>() && node.input(1).rank() == 2;
  if (!multiplies || !node.input(1).constant() || y.dtype() != DType::kFloat32) return std::nullopt;
  return to_ints(Dims{node.input(0).dim(-1), y.dim(-1)});
}

Value matrix_of(const Node& node) {
  const Value weights = node.input(1);
  if (!node.op().as<Conv>()) return weights;
  return transpose(reshape(weights, {weights.dim(0), weights.dim(1)}), {1, 0});
}

/// Whether a product of such weights can neither overflow nor vanish where the model's sums do not.
bool is_ordinary(Value weights) {
  const double largest = largest_magnitude(weights);
  return largest > 1e-8 && largest < 1e8;
}

Values merge_with_layer_before(Node& second) {
  const std::optional<Ints> outer = matrix_shape(second);
  if (!outer) return {};
  Value x = second.input(0);
  if (const auto reshaped = x.match_sole<Reshape>()) x = reshaped->input(0);
  const Biased input = x.rank() > 0 ? without_bias(x, x.rank() - 1) : Biased{x};
  const Node& first = input.sums.node();
  const std::optional<Ints> inner = is_used_once(input.sums) ? matrix_shape(first) : std::nullopt;
  if (!inner || inner->at(1) != outer->at(0) ||
      first.origin().allows_bfloat16 != second.origin().allows_bfloat16 ||
      !is_ordinary(first.input(1)) || !is_ordinary(second.input(1)) ||
      (input.bias && !(input.bias.constant() && largest_magnitude(input.bias) < 1e4))) {
    return {};
  }
  // Shared weights would be stored again, and a narrow middle is there to save work.
  const int64_t k = inner->at(0), middle = inner->at(1), n = outer->at(1);
  if (k * n >= (k + n) * middle || !is_used_once(first.input(1)) || !is_used_once(second.input(1)))
    return {};
  const Value weights = matrix_of(second);
  const Value sums =
      reshape(matmul(first.input(0), matmul(matrix_of(first), weights)), second.output().shape());
  return {input.bias ? sums + matmul(as_vector(input.bias, middle), weights) : sums};
}

}  // namespace

void shrink_pointwise_convs(Graph& graph) {
  rewrite(graph, {fold_constants, convolve_before_resize, convolve_parts, convolve_after_average});
}

void merge_linear_layers(Graph& graph) {
  rewrite(graph, {fold_constants, merge_with_layer_before});
}

}  // namespace kiln
