#include "common/op_defs/recurrent.h"

#include <algorithm>
#include <cmath>

#include "common/op_defs/linear_attention.h"
#include "kernels/portable/numeric.h"
#include "kernels/portable/sequence_lengths.h"
#include "kernels/portable/weighted_sum.h"

namespace kiln::portable {
namespace {

double activate(const GateActivation& activation, double x) {
  using Fn = GateActivation::Fn;
  const double alpha = activation.alpha;
  const double beta = activation.beta;
  switch (activation.fn) {
    case Fn::kSigmoid: return 1 / (1 + std::exp(-x));
    case Fn::kTanh: return std::tanh(x);
    case Fn::kRelu: return std::max(x, 0.0);
    case Fn::kAffine: return alpha * x + beta;
    case Fn::kLeakyRelu: return x < 0 ? alpha * x : x;
    case Fn::kThresholdedRelu: return x > alpha ? x : 0;
    case Fn::kScaledTanh: return alpha * std::tanh(beta * x);
    case Fn::kHardSigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
    case Fn::kElu: return x < 0 ? alpha * std::expm1(x) : x;
    case Fn::kSoftsign: return x / (1 + std::abs(x));
    case Fn::kSoftplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  }
  fail("{} is not the number of an activation", static_cast<int>(activation.fn));
}

template <class T>
const T* read_optional(int index, KernelCall& call) {
  return call.has_input(index) ? read_as<T>(call.input(index), call) : nullptr;
}

/// What the three kinds of layer share. A state lives in the output that takes its final value.
template <class T>
class RecurrentLayer {
 public:
  RecurrentLayer(const Recurrence& recurrence, KernelCall& call)
      : recurrence_(recurrence),
        call_(call),
        hidden_(call.input(1).dim(0)),
        width_(call.input(1).dim(1)),
        weights_(read_as<T>(call.input(1), call)),
        products_(call.workspace().scratch<T>(width_)) {}

  int64_t hidden() const { return hidden_; }

  /// Fills a state from an optional input.
  void initialize(T* state, int input) const {
    const T* initial = read_optional<T>(input, call_);
    for (int64_t sample = 0; sample < call_.input(0).dim(1); ++sample) {
      const bool is_zero = !initial || (call_.has_input(3) && steps(sample) == 0);
      for (int64_t i = sample * hidden_; i < (sample + 1) * hidden_; ++i) {
        state[i] = is_zero ? 0 : initial[i];
      }
    }
  }

  /// Multiplies `state` by the weights of the gates in [first, end). Returns the products of all
  /// the gates, where those of the others are left as they were.
  const T* multiply(const T* state, int first, int end) const {
    weighted_sum(state, hidden_, weights_ + first * hidden_, width_, (end - first) * hidden_,
                 products_ + first * hidden_);
    return products_;
  }

  double gate(const GateActivation& activation, double x) const {
    const double clip = recurrence_.clip;
    return activate(activation, clip > 0 ? std::clamp(x, -clip, clip) : x);
  }

  /// Calls `step(sample, projection, h)`, which updates `h`, for each step of each sample.
  void run(FunctionRef<void(int64_t, const T*, T*)> step) const {
    const int64_t batch = call_.input(0).dim(1);
    const T* projection = read_as<T>(call_.input(0), call_);
    const WriteAs<T> y(call_.output(0), call_);
    const WriteAs<T> states(call_.output(1), call_);
    std::fill_n(y.data(), call_.output(0).size, T{0});
    initialize(states.data(), 2);
    for (int64_t sample = 0; sample < batch; ++sample) {
      T* h = states.data() + sample * hidden_;
      for (int64_t i = 0, count = steps(sample); i < count; ++i) {
        const int64_t row = (recurrence_.reverse ? count - 1 - i : i) * batch + sample;
        step(sample, projection + row * width_, h);
        std::copy_n(h, hidden_, y.data() + row * hidden_);
      }
    }
  }

 private:
  int64_t steps(int64_t sample) const {
    const int64_t length = call_.input(0).dim(0);
    if (!call_.has_input(3)) return length;
    return checked_length(call_.input(3), sample, length);
  }

  const Recurrence& recurrence_;
  KernelCall& call_;
  int64_t hidden_;
  int64_t width_;
  const T* weights_;
  T* products_;
};

template <class T>
void compute(const Rnn& op, KernelCall& call) {
  const RecurrentLayer<T> layer(op.recurrence, call);
  layer.run([&](int64_t, const T* x, T* h) {
    const T* r = layer.multiply(h, 0, Rnn::kGates);
    for (int64_t i = 0; i < layer.hidden(); ++i) h[i] = layer.gate(op.activation, x[i] + r[i]);
  });
}

template <class T>
void compute(const Gru& op, KernelCall& call) {
  const RecurrentLayer<T> layer(op.recurrence, call);
  const int64_t n = layer.hidden();
  const T* hidden_bias = read_optional<T>(4, call);
  T* reset = call.workspace().scratch<T>(n);
  layer.run([&](int64_t, const T* x, T* h) {
    const T* r = layer.multiply(h, 0, op.linear_before_reset ? 3 : 2);
    for (int64_t i = 0; i < n; ++i) reset[i] = layer.gate(op.gate, x[n + i] + r[n + i]);
    if (!op.linear_before_reset) {
      for (int64_t i = 0; i < n; ++i) reset[i] *= h[i];
      layer.multiply(reset, 2, 3);
    }
    for (int64_t i = 0; i < n; ++i) {
      double recurrent = r[2 * n + i];
      if (op.linear_before_reset) {
        recurrent = reset[i] * (recurrent + (hidden_bias ? hidden_bias[i] : 0));
      }
      const double update = layer.gate(op.gate, x[i] + r[i]);
      h[i] = (1 - update) * layer.gate(op.candidate, x[2 * n + i] + recurrent) + update * h[i];
    }
  });
}

template <class T>
void compute(const Lstm& op, KernelCall& call) {
  enum ThresholdBackward { kInput, kOutput, kForget, kCell };
  const RecurrentLayer<T> layer(op.recurrence, call);
  const int64_t n = layer.hidden();
  const T* peepholes = read_optional<T>(5, call);
  const WriteAs<T> cells(call.output(2), call);
  layer.initialize(cells.data(), 4);
  layer.run([&](int64_t sample, const T* x, T* h) {
    const T* r = layer.multiply(h, 0, Lstm::kGates);
    T* c = cells.data() + sample * n;
    for (int64_t i = 0; i < n; ++i) {
      const auto gate = [&](ThresholdBackward which) {
        const int64_t k = which * n + i;
        return layer.gate(op.gate, x[k] + r[k] + (peepholes ? peepholes[k] * c[i] : 0));
      };
      const double input = gate(kInput);
      const double forget = op.couple_gates ? 1 - input : gate(kForget);
      c[i] = forget * c[i] + input * layer.gate(op.candidate, x[kCell * n + i] + r[kCell * n + i]);
      h[i] = gate(kOutput) * activate(op.output, c[i]);
    }
  });
}

template <class T>
void compute(const LinearAttention& /*op*/, KernelCall& call) {
  const TensorView q = call.input(0);
  const int64_t heads = q.dim(2);
  const int64_t readers = q.dim(3);
  const int64_t depth = q.dim(4);
  const int64_t width = call.input(2).dim(-1);
  const T* queries = read_as<T>(q, call);
  const T* keys = read_as<T>(call.input(1), call);
  const T* values = read_as<T>(call.input(2), call);
  const T* decay = read_optional<T>(4, call);
  const T* rates = read_optional<T>(5, call);
  const WriteAs<T> y(call.output(0), call);
  const WriteAs<T> states(call.output(1), call);
  std::copy_n(read_as<T>(call.input(3), call), call.input(3).size, states.data());
  T* correction = call.workspace().scratch<T>(width);

  for (int64_t step = 0, count = q.size_between(0, 3); step < count; ++step) {
    const int64_t sample = step / (q.dim(1) * heads);
    T* state = states.data() + (sample * heads + step % heads) * depth * width;
    const T* key = keys + step * depth;
    const T* value = values + step * width;
    for (int64_t d = 0; decay && d < depth; ++d) {
      for (int64_t e = 0; e < width; ++e) state[d * width + e] *= decay[step * depth + d];
    }
    if (rates) {
      weighted_sum(key, depth, state, width, width, correction);
      for (int64_t e = 0; e < width; ++e) correction[e] = rates[step] * (value[e] - correction[e]);
      value = correction;
    }
    for (int64_t d = 0; d < depth; ++d) {
      for (int64_t e = 0; e < width; ++e) state[d * width + e] += key[d] * value[e];
    }
    for (int64_t row = step * readers; row < (step + 1) * readers; ++row) {
      weighted_sum(queries + row * depth, depth, state, width, width, y.data() + row * width);
    }
  }
}

template <class Op>
void run(const Op& op, KernelCall& call) {
  with_float_type(call.input(0).dtype, [&]<class T>() { compute<T>(op, call); });
}

}  // namespace

struct RecurrentKernels {
  static constexpr std::array kEntries = {
      kernel<Rnn, run<Rnn>>(),
      kernel<Gru, run<Gru>>(),
      kernel<Lstm, run<Lstm>>(),
      kernel<LinearAttention, run<LinearAttention>>(),
  };
};

KernelList recurrent_kernels() { return list_of<RecurrentKernels>(); }

}  // namespace kiln::portable
