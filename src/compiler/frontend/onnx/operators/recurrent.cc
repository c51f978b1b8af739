#include "compiler/ops/recurrent.h"

#include <algorithm>
#include <cctype>

#include "compiler/frontend/expect.h"
#include "compiler/frontend/onnx/arguments.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/linear.h"
#include "compiler/ops/quantize.h"
#include "compiler/ops/shape.h"

namespace kiln::frontend::onnx {
namespace {

using Fn = GateActivation::Fn;

struct NamedActivation {
  std::string_view name;
  int parameters;
  GateActivation defaults;
};

constexpr NamedActivation kActivations[] = {
    {"Sigmoid", 0, {Fn::kSigmoid}},
    {"Tanh", 0, {Fn::kTanh}},
    {"Relu", 0, {Fn::kRelu}},
    {"Affine", 2, {Fn::kAffine, 1, 0}},
    {"LeakyRelu", 1, {Fn::kLeakyRelu, 0.01F}},
    {"ThresholdedRelu", 1, {Fn::kThresholdedRelu, 1}},
    {"ScaledTanh", 2, {Fn::kScaledTanh, 1, 1}},
    {"HardSigmoid", 2, {Fn::kHardSigmoid, 0.2F, 0.5F}},
    {"Elu", 1, {Fn::kElu, 1}},
    {"Softsign", 0, {Fn::kSoftsign}},
    {"Softplus", 0, {Fn::kSoftplus}},
};

/// Exporters differ in how they capitalize the names.
const NamedActivation& find_activation(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  for (const NamedActivation& known : kActivations) {
    if (std::equal(name.begin(), name.end(), known.name.begin(), known.name.end(), same_letter)) {
      return known;
    }
  }
  fail("attribute 'activations' names '{}', which a recurrent layer cannot have", name);
}

/// Empty if the node leaves them at their defaults.
std::vector<GateActivation> read_activations(const NodeContext& node) {
  const auto alphas = node.find<std::vector<float>>("activation_alpha");
  const auto betas = node.find<std::vector<float>>("activation_beta");
  const auto names = node.find<std::vector<std::string>>("activations");
  // Only the activations that have a parameter take one from its list.
  size_t next_alpha = 0;
  size_t next_beta = 0;
  std::vector<GateActivation> activations;
  for (const std::string& name : names.value_or(std::vector<std::string>())) {
    const NamedActivation& named = find_activation(name);
    GateActivation& activation = activations.emplace_back(named.defaults);
    if (named.parameters >= 1 && alphas && next_alpha < alphas->size()) {
      activation.alpha = (*alphas)[next_alpha++];
    }
    if (named.parameters >= 2 && betas && next_beta < betas->size()) {
      activation.beta = (*betas)[next_beta++];
    }
  }
  return activations;
}

/// One direction of an RNN, GRU or LSTM node.
class Direction {
 public:
  Direction(const NodeContext& node, Value x, int gates, bool is_quantized, int index, int count,
            bool reverse)
      : node_(node),
        x_(x),
        is_quantized_(is_quantized),
        index_(index),
        count_(count),
        reverse_(reverse) {
    hidden_ = node.find<int64_t>("hidden_size") ? Dim(positive_attribute(node, "hidden_size"))
                                                : node.input(2).dim(is_quantized ? -2 : -1);
    width_ = hidden_ * gates;
  }

  const Dim& hidden() const { return hidden_; }

  Recurrence recurrence() const {
    const std::optional<float> clip = node_.find<float>("clip");
    if (clip && !(*clip > 0)) fail("attribute 'clip' must be positive, but is {}", *clip);
    return {reverse_, clip.value_or(0)};
  }

  void set_activations(std::initializer_list<GateActivation*> targets) const {
    const std::vector<GateActivation> all = read_activations(node_);
    if (all.empty()) return;
    // RNN's own default lists two directions, even for a layer that has one.
    if (all.size() != targets.size() * count_ && all.size() != targets.size() * 2) {
      fail("attribute 'activations' must have {} entries, but has {}", targets.size() * count_,
           all.size());
    }
    size_t next = targets.size() * index_;
    for (GateActivation* target : targets) *target = all[next++];
  }

  /// This direction's part of an input, which has the given shape, or null.
  Value own_part(int input, Dims shape, std::string_view name, int axis = 0) const {
    const Value all = node_.optional_input(input);
    if (!all) return {};
    shape.insert(shape.begin() + axis, count_);
    expect_shape(all, shape, name);
    return squeeze(slice(all, axis, index_, 1), {axis});
  }

  Value initial_state(int input, std::string_view name) const {
    return own_part(input, {x_.dim(1), hidden_}, name, node_.get_flag("layout") ? 1 : 0);
  }

  /// The input's biases and then the state's, or null.
  Value biases() const { return own_part(3, {width_ * 2}, "B"); }

  Value summed_bias() const {
    const Value both = biases();
    return both ? slice(both, 0, 0, width_) + slice(both, 0, width_, width_) : both;
  }

  /// The operands that every cell has.
  Values operands(Value bias) const {
    if (!node_.optional_input(1) || !node_.optional_input(2))
      fail("inputs 'W' and 'R' are required");
    const Value projection = matmul(x_, weights(1, x_.dim(2), "W"));
    return {bias ? projection + bias : projection, weights(2, hidden_, "R"),
            initial_state(5, "initial_h"), node_.optional_input(4)};
  }

 private:
  /// Input 1 or 2, as a matrix with a column for each unit of each gate.
  Value weights(int input, const Dim& depth, const std::string& name) const {
    if (!is_quantized_) return swap_axes(own_part(input, {width_, depth}, name), 0, 1);
    const auto factor = [&](int index, const char* suffix) {
      return own_part(index, node_.input(index).rank() == 2 ? Dims{width_} : Dims{}, name + suffix);
    };
    const int scale = input == 1 ? 8 : 10;
    return dequantize({{1}}, own_part(input, {depth, width_}, name), factor(scale, "_scale"),
                      factor(scale + 1, "_zero_point"));
  }

  const NodeContext& node_;
  Value x_;
  bool is_quantized_;
  int index_;
  int count_;
  bool reverse_;
  Dim hidden_;
  Dim width_;
};

Values add_rnn(const NodeContext& node, const Direction& direction) {
  Rnn op{.recurrence = direction.recurrence()};
  direction.set_activations({&op.activation});
  return node.graph().add_all(op, direction.operands(direction.summed_bias()));
}

Values add_gru(const NodeContext& node, const Direction& direction) {
  Gru op{.recurrence = direction.recurrence(),
         .linear_before_reset = node.get_flag("linear_before_reset")};
  direction.set_activations({&op.gate, &op.candidate});
  const Value biases = op.linear_before_reset ? direction.biases() : Value();
  if (!biases) return node.graph().add_all(op, direction.operands(direction.summed_bias()));

  // The reset gate scales the state's last bias, so that one cannot join the projection.
  const Dim& n = direction.hidden();
  const Value gate_biases = slice(biases, 0, 0, n * 2) + slice(biases, 0, n * 3, n * 2);
  Values operands = direction.operands(concat({gate_biases, slice(biases, 0, n * 2, n)}, 0));
  operands.push_back(slice(biases, 0, n * 5, n));
  return node.graph().add_all(op, operands);
}

Values add_lstm(const NodeContext& node, const Direction& direction) {
  Lstm op{.recurrence = direction.recurrence(), .couple_gates = node.get_flag("input_forget")};
  direction.set_activations({&op.gate, &op.candidate, &op.output});
  Values operands = direction.operands(direction.summed_bias());
  operands.push_back(direction.initial_state(6, "initial_c"));
  operands.push_back(direction.own_part(7, {direction.hidden() * 3}, "P"));
  return node.graph().add_all(op, operands);
}

template <int gates, Values (*add_layer)(const NodeContext&, const Direction&),
          bool is_quantized = false>
Values import_layer(const NodeContext& node) {
  enum class Order : uint8_t { kForward, kReverse, kBoth };
  const auto order = node.get_choice<Order>("direction", "forward",
                                            {{"forward", Order::kForward},
                                             {"reverse", Order::kReverse},
                                             {"bidirectional", Order::kBoth}});
  const bool batch_first = node.get_flag("layout");
  expect_rank(node.input(0), 3, "X");
  const Value x = batch_first ? swap_axes(node.input(0), 0, 1) : node.input(0);

  const int count = order == Order::kBoth ? 2 : 1;
  std::vector<Values> directions;
  for (int i = 0; i < count; ++i) {
    const bool reverse = i == 1 || order == Order::kReverse;
    directions.push_back(
        add_layer(node, Direction(node, x, gates, is_quantized, i, count, reverse)));
  }

  Values results;
  for (size_t output = 0; output < directions[0].size(); ++output) {
    // The axis of the directions goes before that of the batch, or with `layout` before the last.
    const int64_t axis = batch_first ? -2 : -3;
    Values parts;
    for (const Values& direction : directions) {
      const Value part = direction[output];
      parts.push_back(unsqueeze(batch_first && output == 0 ? swap_axes(part, 0, 1) : part, {axis}));
    }
    results.push_back(concat(parts, axis));
  }
  results.resize(std::min<size_t>(results.size(), node.output_count()));
  return results;
}

}  // namespace

Operators recurrent_operators() {
  return {
      // ONNX Runtime also rounds the input and each state to bytes, which only adds error.
      {"DynamicQuantizeLSTM", 1, import_layer<Lstm::kGates, add_lstm, true>, kMicrosoftDomain},
      {"GRU", 1, import_layer<Gru::kGates, add_gru>},
      {"LSTM", 1, import_layer<Lstm::kGates, add_lstm>},
      {"RNN", 1, import_layer<Rnn::kGates, add_rnn>},
  };
}

}  // namespace kiln::frontend::onnx
