#include "kernels/cpu/nn/recurrent.h"

#include <algorithm>

#include "kernels/cpu/gemm/matmul.h"
#include "kernels/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/nn/recurrent.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::cpu::HWY_NAMESPACE {
namespace {

KILN_INTERLEAVE void update_lstm(int64_t hidden, const float* gates, float* c, float* h) {
  // Two loops, so that neither's chain of dependent operations is too long to overlap the next.
  for_each_vector(hidden, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const Floats input = sigmoid(part.load(gates + i));
    const Floats forget = sigmoid(part.load(gates + 2 * hidden + i));
    const Floats candidate = tanh(part.load(gates + 3 * hidden + i));
    part.store(hn::MulAdd(forget, part.load(c + i), hn::Mul(input, candidate)), c + i);
  });
  for_each_vector(hidden, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    part.store(hn::Mul(sigmoid(part.load(gates + hidden + i)), tanh(part.load(c + i))), h + i);
  });
}

HWY_INLINE Floats next_gru_state(Floats update_gate, Floats hidden_gate, Floats h) {
  const Floats update = sigmoid(update_gate);
  return hn::MulAdd(hn::Sub(splat(1), update), tanh(hidden_gate), hn::Mul(update, h));
}

KILN_INTERLEAVE void update_linear_gru(int64_t hidden, const float* input, const float* recurrent,
                                       float* h) {
  for_each_vector(hidden, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    const int64_t r = hidden + i, n = 2 * hidden + i;
    const Floats update_gate = hn::Add(part.load(input + i), part.load(recurrent + i));
    const Floats reset = sigmoid(hn::Add(part.load(input + r), part.load(recurrent + r)));
    const Floats hidden_gate = hn::MulAdd(reset, part.load(recurrent + n), part.load(input + n));
    part.store(next_gru_state(update_gate, hidden_gate, part.load(h + i)), h + i);
  });
}

void reset_gru(int64_t hidden, const float* reset_gate, const float* h, float* reset_h) {
  for_each_vector(hidden, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    part.store(hn::Mul(sigmoid(part.load(reset_gate + i)), part.load(h + i)), reset_h + i);
  });
}

KILN_INTERLEAVE void update_gru(int64_t hidden, const float* update_gate, const float* hidden_gate,
                                float* h) {
  for_each_vector(hidden, [&](int64_t i, auto part) KILN_SIMD_LAMBDA {
    part.store(
        next_gru_state(part.load(update_gate + i), part.load(hidden_gate + i), part.load(h + i)),
        h + i);
  });
}

}  // namespace
}  // namespace kiln::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::cpu {

void lstm_cell(int64_t hidden, const float* gates, float* c, float* h) {
  KILN_DISPATCH(update_lstm)(hidden, gates, c, h);
}

void gru_cell(int64_t hidden, const float* input, const float* recurrent, float* h) {
  KILN_DISPATCH(update_linear_gru)(hidden, input, recurrent, h);
}

void gru_reset(int64_t hidden, const float* reset_gate, const float* h, float* reset_h) {
  KILN_DISPATCH(reset_gru)(hidden, reset_gate, h, reset_h);
}

void gru_update(int64_t hidden, const float* update_gate, const float* hidden_gate, float* h) {
  KILN_DISPATCH(update_gru)(hidden, update_gate, hidden_gate, h);
}

namespace {

float* copy_state(const RecurrentParams& p, const float* initial, Workspace& workspace) {
  float* state = workspace.scratch<float>(p.batch * p.hidden);
  if (initial) {
    std::copy_n(initial, p.batch * p.hidden, state);
  } else {
    std::fill_n(state, p.batch * p.hidden, 0.0f);
  }
  return state;
}

/// gates[:, begin:end] = state * weights[:, begin:end], where a row of gates has `width` elements.
Matmul recurrent_matmul(const RecurrentParams& p, const float* state, float* gates, int64_t width,
                        int64_t begin, int64_t end) {
  return {.m = p.batch,
          .n = end - begin,
          .k = p.hidden,
          .a = state,
          .a_stride = p.hidden,
          .packed_b = p.weights + begin * p.hidden,
          .c = gates + begin,
          .c_stride = width,
          .epilogue = {.residual_stride = width}};
}

/// The samples that run at one time.
struct ActiveRows {
  const RecurrentParams& p;
  int64_t time;

  bool has(int64_t row) const { return !p.lengths || time < p.lengths[row]; }

  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t row = 0; row < p.batch; ++row) {
      if (has(row)) body(row);
    }
  }

  /// Copies their states, and writes zeros for the others.
  void copy(const float* state, float* to) const {
    for (int64_t row = 0; to && row < p.batch; ++row) {
      has(row) ? std::copy_n(state + row * p.hidden, p.hidden, to + row * p.hidden)
               : std::fill_n(to + row * p.hidden, p.hidden, 0.0f);
    }
  }
};

/// Calls `step` with each time's input and samples, and records the state `h` that it leaves.
template <class Step>
void run_sequence(const RecurrentParams& p, int64_t width, const float* h, const Step& step) {
  const int64_t longest =
      p.lengths && p.batch > 0 ? *std::max_element(p.lengths, p.lengths + p.batch) : p.length;
  for (int64_t i = 0; i < p.length; ++i) {
    const ActiveRows rows = {p, p.reverse ? p.length - 1 - i : i};
    if (rows.time < longest) step(p.input + rows.time * p.batch * width, rows);
    if (p.y) rows.copy(h, p.y + rows.time * p.y_step_stride);
  }
  ActiveRows{p, 0}.copy(h, p.final_h);
}

void gru_with_linear_before_reset(const GruParams& p, float* h, float* gates,
                                  Workspace& workspace) {
  const int64_t width = 3 * p.hidden;
  Matmul product = recurrent_matmul(p, h, gates, width, 0, width);
  if (p.hidden_bias) {
    float* bias = workspace.scratch<float>(width);
    std::copy_n(p.hidden_bias, p.hidden, std::fill_n(bias, 2 * p.hidden, 0.0f));
    product.epilogue.bias = bias;
  }
  run_sequence(p, width, h, [&](const float* input, const ActiveRows& rows) {
    matmul(product, workspace);
    rows.for_each([&](int64_t row) {
      gru_cell(p.hidden, input + row * width, gates + row * width, h + row * p.hidden);
    });
  });
}

void gru_with_reset_first(const GruParams& p, float* h, float* gates, Workspace& workspace) {
  const int64_t hidden = p.hidden, width = 3 * hidden;
  float* reset_h = workspace.scratch<float>(p.batch * hidden);
  // The second matmul must start at a whole panel. Its extra columns get a buffer of their own.
  float* late_gates = workspace.scratch<float>(p.batch * width);
  const int64_t late_begin = 2 * hidden / kPanelWidth * kPanelWidth;
  Matmul early = recurrent_matmul(p, h, gates, width, 0, 2 * hidden);
  Matmul late = recurrent_matmul(p, reset_h, late_gates, width, late_begin, width);
  run_sequence(p, width, h, [&](const float* input, const ActiveRows& rows) {
    early.epilogue.residual = input;
    matmul(early, workspace);
    for (int64_t row = 0; row < p.batch; ++row) {
      gru_reset(hidden, gates + row * width + hidden, h + row * hidden, reset_h + row * hidden);
    }
    late.epilogue.residual = input + late_begin;
    matmul(late, workspace);
    rows.for_each([&](int64_t row) {
      gru_update(hidden, gates + row * width, late_gates + row * width + 2 * hidden,
                 h + row * hidden);
    });
  });
}

}  // namespace

void lstm(const LstmParams& p, Workspace& workspace) {
  const int64_t width = 4 * p.hidden;
  float* h = copy_state(p, p.initial_h, workspace);
  float* c = copy_state(p, p.initial_c, workspace);
  float* gates = workspace.scratch<float>(p.batch * width);
  Matmul product = recurrent_matmul(p, h, gates, width, 0, width);
  run_sequence(p, width, h, [&](const float* input, const ActiveRows& rows) {
    product.epilogue.residual = input;
    matmul(product, workspace);
    rows.for_each([&](int64_t row) {
      lstm_cell(p.hidden, gates + row * width, c + row * p.hidden, h + row * p.hidden);
    });
  });
  ActiveRows{p, 0}.copy(c, p.final_c);
}

void gru(const GruParams& p, Workspace& workspace) {
  float* h = copy_state(p, p.initial_h, workspace);
  float* gates = workspace.scratch<float>(p.batch * 3 * p.hidden);
  (p.linear_before_reset ? gru_with_linear_before_reset : gru_with_reset_first)(p, h, gates,
                                                                                workspace);
}

}  // namespace kiln::cpu
#endif
