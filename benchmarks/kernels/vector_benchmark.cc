// The kernels other than products and convolutions, on one thread.

#include <benchmark/benchmark.h>

#include <random>
#include <vector>

#include "kernels/cpu/gemm/packing.h"
#include "kernels/cpu/image/pool.h"
#include "kernels/cpu/nn/attention.h"
#include "kernels/cpu/nn/copy.h"
#include "kernels/cpu/nn/elementwise.h"
#include "kernels/cpu/nn/norm.h"
#include "kernels/cpu/nn/recurrent.h"
#include "kernels/cpu/nn/reduce.h"
#include "kernels/cpu/nn/softmax.h"

namespace kiln::cpu {
namespace {

/// Owns a case's buffers, and times its kernel.
class Case {
 public:
  explicit Case(benchmark::State& state) : state_(state) {}

  float* floats(int64_t count) {
    auto* data = reinterpret_cast<float*>(buffers_.emplace_back(allocate(4 * count)).get());
    for (int64_t i = 0; i < count; ++i)
      data[i] = std::uniform_real_distribution(-1.f, 1.f)(random_);
    return data;
  }

  void time(int64_t items, FunctionRef<void(Workspace&)> kernel) {
    ThreadPool pool(1);
    Workspace workspace(pool);
    for (auto _ : state_) {
      kernel(workspace);
      workspace.release_scratch();
    }
    state_.SetItemsProcessed(state_.iterations() * items);
  }

 private:
  benchmark::State& state_;
  std::minstd_rand random_;
  std::vector<std::shared_ptr<std::byte>> buffers_;
};

void activation(benchmark::State& state, UnaryFn fn) {
  Case c(state);
  const int64_t shape[] = {2048};
  const ElementwiseProgram program = {1, {}, {{static_cast<uint8_t>(fn), 0}}};
  const ElementwiseInput inputs[] = {{c.floats(shape[0]), shape}};
  float* y = c.floats(shape[0]);
  c.time(shape[0],
         [&](Workspace& workspace) { elementwise(program, inputs, y, shape, workspace); });
}
BENCHMARK_CAPTURE(activation, gelu, UnaryFn::kGelu);
BENCHMARK_CAPTURE(activation, gelu_tanh, UnaryFn::kGeluTanh);
BENCHMARK_CAPTURE(activation, silu, UnaryFn::kSilu);
BENCHMARK_CAPTURE(activation, tanh, UnaryFn::kTanh);

void multiply_by_row(benchmark::State& state) {
  Case c(state);
  const int64_t shape[] = {state.range(0), state.range(1)}, count = shape[0] * shape[1];
  const ElementwiseProgram program = {2, {}, {{static_cast<uint8_t>(BinaryFn::kMul), 0, 1}}};
  const ElementwiseInput inputs[] = {{c.floats(count), shape},
                                     {c.floats(shape[1]), {shape + 1, 1}}};
  float* y = c.floats(count);
  c.time(count, [&](Workspace& workspace) { elementwise(program, inputs, y, shape, workspace); });
}
BENCHMARK(multiply_by_row)->Args({1, 16})->Args({16384, 3})->Args({2048, 24})->Args({196, 240});

void row_softmax(benchmark::State& state) {
  Case c(state);
  const AxisView view = {state.range(0), state.range(1), 1};
  const int64_t count = view.outer * view.length;
  float *x = c.floats(count), *y = c.floats(count);
  c.time(count, [&](Workspace& workspace) { softmax(view, x, y, workspace); });
}
BENCHMARK(row_softmax)->Args({1, 2})->Args({4096, 2})->Args({1024, 21})->Args({128, 128});

void row_layer_norm(benchmark::State& state) {
  Case c(state);
  const int64_t rows = state.range(0), columns = state.range(1);
  const NormParams params = {1e-5f, c.floats(columns), c.floats(columns)};
  float *x = c.floats(rows * columns), *y = c.floats(rows * columns);
  c.time(rows * columns,
         [&](Workspace& workspace) { layer_norm(params, rows, columns, x, y, workspace); });
}
BENCHMARK(row_layer_norm)->Args({16, 384})->Args({128, 768});

void global_average_pool(benchmark::State& state) {
  Case c(state);
  const AxisView view = {1, state.range(0), state.range(1)};
  float *x = c.floats(view.length * view.inner), *y = c.floats(view.inner);
  c.time(view.length * view.inner,
         [&](Workspace& workspace) { reduce(Reduction::kMean, view, x, y, workspace); });
}
BENCHMARK(global_average_pool)->Args({49, 2048})->Args({3136, 144});

void halving_max_pool(benchmark::State& state) {
  Case c(state);
  const int64_t side = state.range(0), channels = state.range(1), count = side * side * channels;
  const PoolAxis axis = {side, side / 2, 3, 2, 1, 1, 1};
  float *x = c.floats(count), *y = c.floats(count / 4);
  c.time(count, [&](Workspace& workspace) { pool({1, channels, axis, axis}, x, y, workspace); });
}
BENCHMARK(halving_max_pool)->Args({112, 64})->Args({28, 8});

void matrix_transpose(benchmark::State& state) {
  Case c(state);
  const int64_t shape[] = {state.range(0), state.range(1)}, count = shape[0] * shape[1];
  const int64_t permutation[] = {1, 0};
  float *x = c.floats(count), *y = c.floats(count);
  c.time(count, [&](Workspace& workspace) {
    transpose({DType::kFloat32, shape, count, x}, permutation, y, workspace);
  });
}
BENCHMARK(matrix_transpose)
    ->Args({3, 50176})
    ->Args({50176, 3})
    ->Args({784, 64})
    ->Args({1024, 1024});

/// Twelve heads, read from a merged QKV product. The items are floating-point operations.
void merged_attention(benchmark::State& state) {
  Case c(state);
  const int64_t queries = state.range(0), keys = state.range(1), depth = state.range(2);
  const int64_t heads = 12, width = heads * depth;
  const float* qkv = c.floats(keys * 3 * width);
  AttentionParams p = {1, heads, heads, queries, keys, depth, depth, 0.125f};
  p.q = {qkv, 0, depth, 3 * width};
  p.k = {qkv + width, 0, depth, 3 * width};
  p.v = {qkv + 2 * width, 0, depth, 3 * width};
  p.output = {c.floats(queries * width), 0, depth, width};
  c.time(4 * queries * keys * width, [&](Workspace& workspace) { attention(p, workspace); });
}
BENCHMARK(merged_attention)
    ->Args({16, 16, 32})
    ->Args({128, 128, 32})
    ->Args({128, 128, 64})
    ->Args({197, 197, 64})
    ->Args({512, 512, 32})
    ->Args({1, 1024, 64});

/// The items are steps.
void lstm_sequence(benchmark::State& state) {
  Case c(state);
  const int64_t length = 100, hidden = state.range(0);
  const LstmParams p = {{.length = length,
                         .hidden = hidden,
                         .input = c.floats(length * 4 * hidden),
                         .weights = c.floats(packed_matrix_size(hidden, 4 * hidden))}};
  c.time(length, [&](Workspace& workspace) { lstm(p, workspace); });
}
BENCHMARK(lstm_sequence)->Arg(32)->Arg(128);

}  // namespace
}  // namespace kiln::cpu
