#pragma once

#include <cstdint>

#include "common/base/workspace.h"

namespace kiln::cpu {

// Recurrent layers with ONNX's default activations and its order of gates: input, output, forget
// and cell for an LSTM; update, reset and hidden for a GRU.

/// One step of one LSTM. `gates` holds the [4 * hidden] pre-activations. Updates `c` and writes
/// `h`.
void lstm_cell(int64_t hidden, const float* gates, float* c, float* h);

/// One step of one GRU with linear_before_reset. `input` is x W^T + Wb and `recurrent` is
/// h R^T + Rb, each [3 * hidden]. Updates `h`.
void gru_cell(int64_t hidden, const float* input, const float* recurrent, float* h);

/// A step without linear_before_reset has two halves. The first writes sigmoid(reset_gate) * h,
/// which the hidden gate's recurrent weights then multiply. The second updates `h`. Both take
/// complete pre-activations.
void gru_reset(int64_t hidden, const float* reset_gate, const float* h, float* reset_h);
void gru_update(int64_t hidden, const float* update_gate, const float* hidden_gate, float* h);

/// One direction of a layer, over a whole sequence.
struct RecurrentParams {
  int64_t length = 0;
  int64_t batch = 1;
  int64_t hidden = 0;
  bool reverse = false;
  /// [length, batch, gates * hidden]: x W^T + Wb + Rb, but see `GruParams::hidden_bias`.
  const float* input = nullptr;
  /// R^T, of [hidden, gates * hidden], packed as the right operand of a matmul.
  const float* weights = nullptr;
  const float* initial_h = nullptr;  ///< [batch, hidden], or null for zeros.
  /// Step t's [batch, hidden] state goes to `y + t * y_step_stride`. May be null.
  float* y = nullptr;
  int64_t y_step_stride = 0;
  float* final_h = nullptr;  ///< [batch, hidden], or null.
  /// How many steps each sample runs, from 0 to `length`, or null for all: see `Rnn`.
  const int32_t* lengths = nullptr;
};

struct LstmParams : RecurrentParams {
  const float* initial_c = nullptr;  ///< [batch, hidden], or null for zeros.
  float* final_c = nullptr;          ///< [batch, hidden], or null.
};

struct GruParams : RecurrentParams {
  bool linear_before_reset = false;
  /// With `linear_before_reset`, the hidden gate's part of Rb goes here and not into `input`.
  /// [hidden], or null for zeros.
  const float* hidden_bias = nullptr;
};

void lstm(const LstmParams& params, Workspace& workspace);
void gru(const GruParams& params, Workspace& workspace);

}  // namespace kiln::cpu
