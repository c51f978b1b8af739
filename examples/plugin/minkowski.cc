// A plugin with one operator: the Minkowski distances between the rows of two matrices,
//   D[i, j] = (sum over k of |A[i, k] - B[j, k]|^p)^(1/p),  from A [M, K] and B [N, K].

#include <kiln/plugin_wrapper.h>

#include <algorithm>
#include <cmath>

namespace {

using kiln::plugin::Call;
using kiln::plugin::Shapes;

void shapes(const Shapes& node) {
  const auto p = node.attribute<float>("p");
  if (!std::isfinite(p) || p < 1) throw std::invalid_argument("p must be finite and at least 1");
  if (node.rank(0) != 2 || node.rank(1) != 2)
    throw std::invalid_argument("A and B must be matrices");
  node.require_equal(node.size(0, 1), node.size(1, 1), "the row lengths of A and B");
  node.set_output(0, node.dtype(0), {node.size(0, 0), node.size(1, 0)});
}

struct Sizes {
  explicit Sizes(const Call& call)
      : m(call.input(0).shape()[0]), n(call.input(1).shape()[0]), k(call.input(0).shape()[1]) {}
  int64_t m, n, k;
};

template <class T>
void run_as(const Call& call) {
  const Sizes sizes(call);
  const T p = call.attribute<float>("p");
  const T* a = call.input(0).data<T>();
  const T* b = call.input(1).data<T>();
  T* d = call.output(0).data<T>();
  call.parallel_for(sizes.m, [&](int64_t i, int /*worker*/) {
    for (int64_t j = 0; j < sizes.n; ++j) {
      T sum = 0;
      for (int64_t k = 0; k < sizes.k; ++k) {
        sum += std::pow(std::abs(a[i * sizes.k + k] - b[j * sizes.k + k]), p);
      }
      d[i * sizes.n + j] = std::pow(sum, 1 / p);
    }
  });
}

/// A task takes one row of the gradient of input `side`, so no two write to one place.
template <class T>
void gradient_as(const Call& call, int side) {
  const Sizes sizes(call);
  const T p = call.attribute<float>("p");
  const T* own = call.input(side).data<T>();
  const T* other = call.input(1 - side).data<T>();
  const T* d = call.output(0).data<T>();
  const T* g = call.output_gradient(0).data<T>();
  T* result = call.input_gradient(side).data<T>();
  call.parallel_for(side == 0 ? sizes.m : sizes.n, [&](int64_t i, int /*worker*/) {
    std::fill_n(result + i * sizes.k, sizes.k, T(0));
    for (int64_t j = 0; j < (side == 0 ? sizes.n : sizes.m); ++j) {
      const int64_t pair = side == 0 ? i * sizes.n + j : j * sizes.n + i;
      for (int64_t k = 0; k < sizes.k; ++k) {
        const T difference = own[i * sizes.k + k] - other[j * sizes.k + k];
        if (difference == 0 || d[pair] == 0) continue;
        const T slope = std::pow(std::abs(difference) / d[pair], p - 1);
        result[i * sizes.k + k] += g[pair] * std::copysign(slope, difference);
      }
    }
  });
}

bool is_float32(const Call& call) { return call.input(0).dtype() == KILN_PLUGIN_FLOAT32; }

void run(const Call& call) { is_float32(call) ? run_as<float>(call) : run_as<double>(call); }

void gradient(const Call& call) {
  for (const int side : {0, 1}) {
    if (!call.input_gradient(side)) continue;
    is_float32(call) ? gradient_as<float>(call, side) : gradient_as<double>(call, side);
  }
}

double cost(const Call& call) {
  constexpr double kOperationsInPow = 20;
  const Sizes sizes(call);
  return kOperationsInPow * sizes.m * sizes.n * sizes.k;
}

}  // namespace

const kiln_plugin* kiln_plugin_entry() {
  constexpr uint64_t kFloats = kiln::plugin::kTypes<float, double>;
  constexpr uint32_t kFlags =
      KILN_PLUGIN_SAME_TYPE | KILN_PLUGIN_DIFFERENTIABLE | KILN_PLUGIN_SAVED;
  static const kiln::plugin::Plugin plugin(
      "minkowski", {{
                       .domain = "com.example",
                       .name = "MinkowskiDistance",
                       .version = 1,
                       .inputs = {{"A", kFloats, kFlags}, {"B", kFloats, kFlags}},
                       .outputs = {{"D", kFloats, kFlags}},
                       .attributes = {{"p", 2.0f}},
                       .shapes = shapes,
                       .run = run,
                       .gradient = gradient,
                       .cost = cost,
                   }});
  return plugin.entry();
}
