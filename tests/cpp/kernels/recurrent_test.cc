#include "kernels/cpu/nn/recurrent.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/gemm/packing.h"
#include "kernels/targets.h"

namespace kiln::cpu {
namespace {

enum class Cell { kLstm, kGru, kLinearGru };
using Vector = std::vector<double>;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct RecurrentCase {
  Cell cell;
  int64_t batch;
  int64_t hidden;
  /// Otherwise it runs forward, from zeros.
  bool reversed_with_state;

  int64_t length = 4;
  int64_t width = hidden * (cell == Cell::kLstm ? 4 : 3);
  int64_t state_size = batch * hidden;
  std::vector<float> weights = random_floats(hidden * width, 1, -0.2f, 0.2f);
  GuardedFloats input{random_floats(length * batch * width, 2)};
  GuardedFloats initial_h{random_floats(state_size, 3)};
  GuardedFloats initial_c{random_floats(state_size, 4)};
  GuardedFloats bias{random_floats(hidden, 5)};

  double recurrent(const Vector& state, int64_t column) const {
    double sum = 0;
    for (int64_t i = 0; i < hidden; ++i) sum += state[i] * weights[i * width + column];
    return sum;
  }

  void step(const float* x, Vector& h, Vector& c) const {
    const Vector old = h;
    const auto gate = [&](const Vector& state, int64_t index, int64_t i) {
      return x[index * hidden + i] + recurrent(state, index * hidden + i);
    };
    Vector reset(hidden), reset_h(hidden);
    for (int64_t i = 0; i < hidden; ++i) {
      reset[i] = logistic(gate(old, 1, i)), reset_h[i] = reset[i] * old[i];
    }
    for (int64_t i = 0; i < hidden; ++i) {
      const double first = logistic(gate(old, 0, i));
      if (cell == Cell::kLstm) {
        c[i] = logistic(gate(old, 2, i)) * c[i] + first * std::tanh(gate(old, 3, i));
        h[i] = logistic(gate(old, 1, i)) * std::tanh(c[i]);
        continue;
      }
      const int64_t n = 2 * hidden + i;
      const double candidate = cell == Cell::kGru
                                   ? gate(reset_h, 2, i)
                                   : x[n] + reset[i] * (recurrent(old, n) + bias.data()[i]);
      h[i] = (1 - first) * std::tanh(candidate) + first * old[i];
    }
  }

  /// Each step's state, then the final one, then an LSTM's final cell state.
  Vector expected() const {
    Vector y((length + (cell == Cell::kLstm ? 2 : 1)) * state_size);
    for (int64_t row = 0; row < batch; ++row) {
      Vector h(hidden), c(hidden);
      if (reversed_with_state) {
        std::copy_n(initial_h.data() + row * hidden, hidden, h.begin());
        std::copy_n(initial_c.data() + row * hidden, hidden, c.begin());
      }
      const auto record = [&](const Vector& state, int64_t slot) {
        std::copy(state.begin(), state.end(), &y[slot * state_size + row * hidden]);
      };
      for (int64_t i = 0; i < length; ++i) {
        const int64_t time = reversed_with_state ? length - 1 - i : i;
        step(input.data() + (time * batch + row) * width, h, c);
        record(h, time);
      }
      record(h, length);
      if (cell == Cell::kLstm) record(c, length + 1);
    }
    return y;
  }

  void check() const {
    SCOPED_TRACE(fmt::format("batch {}, hidden {}", batch, hidden));
    std::vector<float> packed(packed_matrix_size(hidden, width));
    pack_matrix(hidden, width, weights.data(), {width, 1}, packed.data());
    expect_kernel(expected(), 2e-6, 0, [&](float* y, Workspace& workspace) {
      const RecurrentParams common = {length,
                                      batch,
                                      hidden,
                                      reversed_with_state,
                                      input.data(),
                                      packed.data(),
                                      reversed_with_state ? initial_h.data() : nullptr,
                                      y,
                                      state_size,
                                      y + length * state_size};
      if (cell == Cell::kLstm) {
        lstm(
            {common, reversed_with_state ? initial_c.data() : nullptr, common.final_h + state_size},
            workspace);
      } else {
        gru({common, cell == Cell::kLinearGru, bias.data()}, workspace);
      }
    });
  }
};

TEST(Recurrent, SequencesMatchTheDefinition) {
  for (const Cell cell : {Cell::kLstm, Cell::kGru, Cell::kLinearGru}) {
    RecurrentCase{cell, 1, 1, true}.check();
    RecurrentCase{cell, 1, 32, false}.check();
    RecurrentCase{cell, 3, 21, true}.check();
    RecurrentCase{cell, 7, 75, false}.check();
  }
}

}  // namespace
}  // namespace kiln::cpu
