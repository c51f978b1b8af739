#pragma once

#include "common/op_defs/attributes.h"

// Each op runs one direction of one recurrent layer, with its gates in ONNX's order. All take
//   0 projection [length, batch, gates * hidden]: the input times its weights, plus the biases
//   1 weights    [hidden, gates * hidden], which multiply the state
//   2 initial_h  [batch, hidden]; optional, for zeros
//   3 lengths    int32 [batch]; optional. A sample runs only its first `lengths[i]` steps, in
//                either direction. Its later outputs are zeros, as is the final state of a sample
//                with no steps.
// and give every step's state, [length, batch, hidden], and the final one, [batch, hidden].

namespace kiln {

struct GateActivation {
  /// As ONNX's operators of these names. `kAffine` is alpha * x + beta, and `kScaledTanh` is
  /// alpha * tanh(beta * x).
  enum class Fn : uint8_t {
    kSigmoid = 0,
    kTanh = 1,
    kRelu = 2,
    kAffine = 3,
    kLeakyRelu = 4,
    kThresholdedRelu = 5,
    kScaledTanh = 6,
    kHardSigmoid = 7,
    kElu = 8,
    kSoftsign = 9,
    kSoftplus = 10,
  };
  Fn fn = Fn::kTanh;
  /// Zero unless `fn` uses them.
  float alpha = 0;
  float beta = 0;

  bool operator==(const GateActivation&) const = default;
  void fields(auto& visit) { visit("fn", fn), visit("alpha", alpha), visit("beta", beta); }
};

struct Recurrence {
  /// Whether the steps run from last to first. The outputs stay in the input's order.
  bool reverse = false;
  /// If positive, it bounds the magnitude of each gate before its activation.
  float clip = 0;
  void fields(auto& visit) { visit("reverse", reverse), visit("clip", clip); }
};

struct Rnn {
  static constexpr std::string_view kName = "rnn";
  static constexpr int kGates = 1;
  Recurrence recurrence;
  GateActivation activation;
  void fields(auto& visit) { visit("recurrence", recurrence), visit("activation", activation); }
};

/// The gates are update, reset and hidden. One more input:
///   4 hidden_bias [hidden]; optional, and only with `linear_before_reset`. It is added to the
///                 state's product for the hidden gate, before the reset gate scales that.
struct Gru {
  static constexpr std::string_view kName = "gru";
  static constexpr int kGates = 3;
  Recurrence recurrence;
  GateActivation gate{GateActivation::Fn::kSigmoid};
  GateActivation candidate;
  bool linear_before_reset = false;

  /// Whether it has the default activations and no clipping.
  bool is_standard() const {
    return recurrence.clip == 0 && gate == Gru().gate && candidate == Gru().candidate;
  }
  void fields(auto& visit) {
    visit("recurrence", recurrence), visit("gate", gate), visit("candidate", candidate);
    visit("linear_before_reset", linear_before_reset);
  }
};

/// The gates are input, output, forget and cell. A third result is the final cell state, and there
/// are two more inputs:
///   4 initial_c [batch, hidden]; optional, for zeros
///   5 peepholes [3 * hidden]; optional, for the input, output and forget gates
struct Lstm {
  static constexpr std::string_view kName = "lstm";
  static constexpr int kGates = 4;
  Recurrence recurrence;
  GateActivation gate{GateActivation::Fn::kSigmoid};
  GateActivation candidate;
  GateActivation output;
  /// Whether the forget gate is one minus the input gate.
  bool couple_gates = false;

  /// Whether it has the default activations, separate gates and no clipping.
  bool is_standard() const {
    return recurrence.clip == 0 && !couple_gates && gate == Lstm().gate &&
           candidate == Lstm().candidate && output == Lstm().output;
  }
  void fields(auto& visit) {
    visit("recurrence", recurrence), visit("gate", gate), visit("candidate", candidate);
    visit("output", output), visit("couple_gates", couple_gates);
  }
};

}  // namespace kiln
