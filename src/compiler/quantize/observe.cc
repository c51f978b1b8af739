#include "compiler/quantize/observe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/base/dtype.h"
#include "common/op_defs/linear.h"
#include "common/op_defs/window.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/shape.h"
#include "compiler/ops/summary.h"
#include "compiler/passes/cleanup.h"
#include "compiler/quantize/histogram.h"

namespace kiln {
namespace {

bool is_observable(Value x) {
  const DType dtype = x.dtype();
  return !x.name().empty() && x.type().is_tensor() && !x.is_invariant() &&
         (dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16);
}

/// The axis that a layer sums `x` over. Passes may remove a pad, a cast or a reshape on the way.
std::optional<int> channel_axis(Value x) {
  for (const Value::Use use : x.uses()) {
    const Op& op = use.user->op();
    if (use.input != 0 || x.rank() == 0) continue;
    if (const auto* conv = op.as<Conv>()) return conv->channels_last ? x.rank() - 1 : 1;
    if (op.as<MatMul>()) return x.rank() - 1;
    if (!op.as<Pad>() && !op.as<Cast>() && !op.as<Reshape>()) continue;
    const Value next = use.user->output();
    const std::optional<int> axis = channel_axis(next);
    if (!axis) continue;
    const int own = *axis == next.rank() - 1 ? x.rank() - 1 : *axis;
    if (own < x.rank() && x.dim(own) == next.dim(*axis)) return own;
  }
  return std::nullopt;
}

/// Rounds the running sum, so that the total stays exact.
std::vector<int64_t> whole_counts(const std::vector<double>& counts) {
  std::vector<int64_t> whole;
  double sum = 0;
  int64_t taken = 0;
  for (const double count : counts) {
    whole.push_back(std::llround(sum += count) - taken);
    taken += whole.back();
  }
  return whole;
}

}  // namespace

void Observer::add(std::span<const Datum> outputs) {
  // A result is aligned for any type.
  summary_.merge(*static_cast<const Summary*>(outputs[0].tensor().data()));
  const auto accumulate = [](const Datum& output, std::vector<double>& totals) {
    const std::span<const float> terms = output.tensor().elements<float>();
    totals.resize(terms.size());
    std::ranges::transform(totals, terms, totals.begin(), std::plus());
  };
  if (mean_axis_) accumulate(outputs[1], sums_);
  if (has_squares_) accumulate(outputs[2], squares_);
}

TensorProfile Observer::profile(int bins) const {
  TensorProfile tensor{.zeros = summary_.zeros, .non_finite = summary_.non_finite};
  if (!summary_.has_range()) return tensor;
  tensor.min = summary_.min;
  tensor.max = summary_.max;

  const double reach = std::ldexp(1.0, static_cast<int>(summary_.exponent));
  const auto& [positive, negative] = summary_.counts;
  Histogram fine{-reach, reach, {negative.rbegin(), negative.rend()}};
  fine.counts.insert(fine.counts.end(), positive.begin(), positive.end());
  tensor.histogram = whole_counts(fine.rebinned(tensor.min, tensor.max, bins).counts);

  const auto count = static_cast<double>(
      std::accumulate(tensor.histogram.begin(), tensor.histogram.end(), tensor.zeros));
  const auto means_of = [&](const std::vector<double>& totals) {
    std::vector<float> means;
    for (const double total : totals) {
      means.push_back(static_cast<float>(total / (count / static_cast<double>(totals.size()))));
      if (!std::isfinite(means.back())) return std::vector<float>();
    }
    return means;
  };
  tensor.means = means_of(sums_);
  tensor.mean_squares = means_of(squares_);
  if (!tensor.means.empty()) tensor.mean_axis = mean_axis_.value_or(0);
  return tensor;
}

std::vector<Observer> observe(Graph& graph,
                              const std::multimap<std::string, std::string>& aliases) {
  remove_dead_code(graph);

  std::vector<Observer> observers;
  Values outputs;
  for (auto position = graph.begin(); std::next(position) != graph.end();) {
    const Node& node = *position++;
    for (const Value value : node.outputs()) {
      if (!is_observable(value)) continue;
      std::vector<std::string> names{value.name()};
      for (auto [other, end] = aliases.equal_range(value.name()); other != end; ++other) {
        names.push_back(other->second);
      }
      std::optional<int> axis = channel_axis(value);
      if (axis && !value.dim(*axis).is_constant()) axis.reset();
      const bool has_squares = axis == value.rank() - 1;
      observers.emplace_back(std::move(names), axis, has_squares);

      // Straight after the node, while its result is in the cache.
      graph.insert_before(*position);
      graph.set_origin(node.origin());
      const Value floats = cast(value, DType::kFloat32);
      outputs.push_back(graph.add(Summarize{}, {floats}));
      if (!axis) continue;
      Ints others = axis_range(0, value.rank());
      others.erase(others.begin() + *axis);
      outputs.push_back(sum(floats, others));
      if (has_squares) outputs.push_back(sum(floats * floats, others));
    }
  }
  graph.insert_at_end();
  graph.set_outputs(std::move(outputs));
  return observers;
}

}  // namespace kiln
