#include "kernels/portable/training.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <utility>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

/// Weights that take a few microseconds to update (Skylake-SP).
constexpr int64_t kGrain = 8192;

/// `number` counts this step too.
StepFactors step_factors(const UpdateRule& rule, double rate, int64_t number) {
  StepFactors factors;
  factors.rate = static_cast<float>(rate);
  factors.keep_mean = static_cast<float>(rule.momentum);
  factors.epsilon = static_cast<float>(rule.epsilon);
  factors.nesterov = rule.nesterov;
  if (rule.decoupled_decay) {
    factors.shrink = static_cast<float>(1 - rate * rule.weight_decay);
  } else {
    factors.decay = static_cast<float>(rule.weight_decay);
  }
  if (rule.kind == UpdateRule::Kind::kAdam) {
    const auto weight_so_far = [&](double momentum) { return 1 - std::pow(momentum, number); };
    factors.rate = static_cast<float>(rate / weight_so_far(rule.momentum));
    factors.add_mean = static_cast<float>(1 - rule.momentum);
    factors.keep_square = static_cast<float>(rule.square_momentum);
    factors.add_square = static_cast<float>(1 - rule.square_momentum);
    factors.root_scale = static_cast<float>(1 / std::sqrt(weight_so_far(rule.square_momentum)));
  }
  return factors;
}

/// An input's elements, copied if they are a view of something that the step overwrites. The
/// gradient of a in sum(a * b), for one, is the very tensor b.
const float* read_safely(const OptimizerStep& op, KernelCall& call, int input) {
  const TensorView view = call.input(input);
  bool is_state = false;
  for (int i = 0; i < op.weight_count(); ++i) {
    is_state |= call.input(OptimizerStep::input_of(i, OptimizerStep::kWeight)).data == view.data;
  }
  for (int i = op.first_assignment(); i < call.input_count(); i += 2) {
    is_state |= call.input(i).data == view.data;
  }
  if (!is_state) return view.as<float>();
  auto* copy = call.workspace().scratch<float>(view.size);
  std::copy_n(view.as<float>(), view.size, copy);
  return copy;
}

/// One weight's part of a step. Only its constructor can fail.
class Update {
 public:
  Update(const OptimizerStep& op, int index, KernelCall& call, const StepLoops& loops)
      : loops_(loops), workspace_(call.workspace()), has_unit_rows_(op.unit_rows[index] != 0) {
    const auto input = [&](OptimizerStep::WeightInput which) {
      return OptimizerStep::input_of(index, which);
    };
    const auto moment = [&](OptimizerStep::WeightInput which) {
      return call.has_input(input(which)) ? call.input(input(which)).as<float>() : nullptr;
    };
    const TensorView weights = call.input(input(OptimizerStep::kWeight));
    all_ = {weights.size, weights.as<float>(),
            read_safely(op, call, input(OptimizerStep::kGradient)), moment(OptimizerStep::kMeans),
            moment(OptimizerStep::kSquares)};
    is_sparse_ = call.has_input(input(OptimizerStep::kRows));
    if (is_sparse_ || has_unit_rows_) width_ = weights.size_between(1, weights.rank());
    if (is_sparse_) sort_slices(call.input(input(OptimizerStep::kRows)), weights.dim(0));
  }

  void apply(const StepFactors& factors, bool is_first_step) const {
    if (all_.count == 0) return;
    const auto in_ranges = [&](int64_t rows, auto body) {
      workspace_.parallel_ranges(rows, ceil_div(kGrain, width_), body);
    };
    if (!is_sparse_) {
      return in_ranges(all_.count / width_, [&](int64_t begin, int64_t end, int) {
        update_rows(factors, begin, end, all_.gradient + begin * width_);
      });
    }
    in_ranges(std::ssize(slices_), [&](int64_t begin, int64_t end, int worker) {
      update_named_rows(factors, begin, end, sums_[worker]);
    });
    // From then on, a row that a step leaves alone has unit length already.
    if (has_unit_rows_ && is_first_step) {
      in_ranges(all_.count / width_,
                [&](int64_t begin, int64_t end, int) { scale_rows(begin, end); });
    }
  }

 private:
  /// The row of the weights that a slice of the gradient belongs to, and that slice's position.
  using Slice = std::pair<int64_t, int64_t>;

  void sort_slices(const TensorView& indices, int64_t rows) {
    slices_ = {workspace_.scratch<Slice>(indices.size), static_cast<size_t>(indices.size)};
    for (int64_t i = 0; i < indices.size; ++i) {
      slices_[i] = {checked_index(indices.as<int64_t>()[i], rows), i};
    }
    std::sort(slices_.begin(), slices_.end());
    sums_ = workspace_.scratch_per_worker<float>(width_);
  }

  void scale_rows(int64_t begin, int64_t end) const {
    for (int64_t row = begin; row < end; ++row) {
      loops_.scale_to_unit(all_.weights + row * width_, width_);
    }
  }

  void update_rows(const StepFactors& factors, int64_t begin, int64_t end,
                   const float* gradient) const {
    const auto from_begin = [&](float* data) { return data ? data + begin * width_ : nullptr; };
    loops_.update(factors, {(end - begin) * width_, from_begin(all_.weights), gradient,
                            from_begin(all_.means), from_begin(all_.squares)});
    if (has_unit_rows_) scale_rows(begin, end);
  }

  /// Updates each row whose first slice lies in [begin, end), by the sum of all its slices.
  void update_named_rows(const StepFactors& factors, int64_t begin, int64_t end, float* sum) const {
    constexpr StepFactors kAddGradient = {.rate = -1};
    const auto elements = [&](int64_t i) { return all_.gradient + slices_[i].second * width_; };
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = slices_[i].first;
      if (i > 0 && slices_[i - 1].first == row) continue;
      const float* gradient = elements(i);
      for (int64_t next = i + 1; next < std::ssize(slices_) && slices_[next].first == row; ++next) {
        if (gradient != sum) std::copy_n(std::exchange(gradient, sum), width_, sum);
        loops_.update(kAddGradient, {width_, sum, elements(next)});
      }
      update_rows(factors, row, row + 1, gradient);
    }
  }

  const StepLoops& loops_;
  Workspace& workspace_;
  bool has_unit_rows_;
  bool is_sparse_;
  WeightSpan all_;
  /// Of a row. Where rows do not matter, each weight is one.
  int64_t width_ = 1;
  std::span<Slice> slices_;
  PerWorker<float> sums_{};
};

void update(const StepFactors& factors, const WeightSpan& span) {
  for (int64_t i = 0; i < span.count; ++i) {
    float g = span.gradient[i];
    if (factors.decay != 0) g += factors.decay * span.weights[i];
    float move = g;
    if (span.means) {
      span.means[i] = factors.keep_mean * span.means[i] + factors.add_mean * g;
      move = factors.nesterov ? g + factors.keep_mean * span.means[i] : span.means[i];
    }
    if (span.squares) {
      span.squares[i] = factors.keep_square * span.squares[i] + factors.add_square * g * g;
      move /= std::sqrt(span.squares[i]) * factors.root_scale + factors.epsilon;
    }
    span.weights[i] = factors.shrink * span.weights[i] - factors.rate * move;
  }
}

void scale_to_unit(float* row, int64_t length) {
  double squares = 0;
  for (int64_t i = 0; i < length; ++i) squares += static_cast<double>(row[i]) * row[i];
  if (squares == 0) return;
  const double scale = 1 / std::sqrt(squares);
  for (int64_t i = 0; i < length; ++i) row[i] = static_cast<float>(row[i] * scale);
}

void run_step(const OptimizerStep& op, KernelCall& call) {
  take_step(op, call, {update, scale_to_unit});
}

void snapshot(const Snapshot& /*op*/, KernelCall& call) {
  const TensorView x = call.input(0);
  const TensorView y = call.output(0);
  if (y.data != x.data) std::memcpy(y.data, x.data, y.byte_size());
}

}  // namespace

void take_step(const OptimizerStep& op, KernelCall& call, const StepLoops& loops) {
  int64_t& count = *call.input(OptimizerStep::kCount).as<int64_t>();
  const float rate = *call.input(OptimizerStep::kRate).as<float>();
  if (!std::isfinite(rate) || rate < 0) {
    fail("the learning rate must be finite and not negative, but is {}", rate);
  }
  if (count < 0 || count >= kMaxSize) fail("the count of steps taken cannot be {}", count);

  static_assert(std::is_trivially_destructible_v<Update>);
  auto* updates = call.workspace().scratch<Update>(op.weight_count());
  for (int i = 0; i < op.weight_count(); ++i) std::construct_at(updates + i, op, i, call, loops);
  const int assignments = (call.input_count() - op.first_assignment()) / 2;
  auto* assigned = call.workspace().scratch<const float*>(assignments);
  for (int i = 0; i < assignments; ++i) {
    assigned[i] = read_safely(op, call, op.first_assignment() + 2 * i + 1);
  }

  // Nothing below can fail.
  const StepFactors factors = step_factors(op.rule, rate, count + 1);
  for (int i = 0; i < op.weight_count(); ++i) updates[i].apply(factors, count == 0);
  for (int i = 0; i < assignments; ++i) {
    const TensorView target = call.input(op.first_assignment() + 2 * i);
    std::copy_n(assigned[i], target.size, target.as<float>());
  }
  ++count;
}

struct TrainingKernels {
  static constexpr std::array kEntries = {kernel<OptimizerStep, run_step>(),
                                          kernel<Snapshot, snapshot>()};
};

KernelList training_kernels() { return list_of<TrainingKernels>(); }

}  // namespace kiln::portable
