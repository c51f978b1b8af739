#include "common/op_defs/random.h"

#include <sys/random.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

/// SplitMix64. Its state is a counter, so a stream can start at any position.
class Bits {
 public:
  Bits(uint64_t seed, uint64_t position) : state_(scramble(seed) + position * kStep) {}

  /// In [0, 1).
  template <class T>
  T uniform() {
    constexpr int kDigits = std::numeric_limits<T>::digits;
    state_ += kStep;
    return static_cast<T>(scramble(state_) >> (64 - kDigits)) / (uint64_t{1} << kDigits);
  }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;

  static uint64_t scramble(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  uint64_t state_;
};

/// Asked on every call, so that forked processes do not share a stream.
uint64_t system_seed() {
  uint64_t seed = 0;
  if (getentropy(&seed, sizeof seed) != 0) fail("cannot get a random seed: {}", errno_text());
  return seed;
}

/// The Box-Muller transform.
template <class T>
void fill_normal(Bits& bits, T* values, int64_t count) {
  for (int64_t i = 0; i < count; i += 2) {
    const auto radius = static_cast<T>(std::sqrt(-2 * std::log(1 - bits.uniform<double>())));
    const T angle = 2 * std::numbers::pi_v<T> * bits.uniform<T>();
    const T cosine = std::cos(angle);
    const T sine = std::sin(angle);
    values[i] = radius * cosine;
    if (i + 1 < count) values[i + 1] = radius * sine;
  }
}

class Generator {
 public:
  explicit Generator(Random op) : op_(std::move(op)) {}

  void operator()(KernelCall& call) const {
    const TensorView y = call.output(0);
    Bits bits = stream(call);
    with_float_type(y.dtype, [&]<class T>() {
      T* values = y.as<T>();
      if (op_.distribution == Random::Distribution::kNormal)
        return fill_normal(bits, values, y.size);
      for (int64_t i = 0; i < y.size; ++i) values[i] = bits.uniform<T>();
    });
  }

 private:
  Bits stream(const KernelCall& call) const {
    if (!op_.has_seed) return {system_seed(), 0};
    const auto seed = static_cast<uint64_t>(op_.seed);
    if (call.has_input(0)) return {seed + (*call.input(0).as<uint64_t>() << 32), 0};
    return {seed, drawn_->fetch_add(round_up(call.output(0).size, 2))};
  }

  Random op_;
  std::shared_ptr<std::atomic<uint64_t>> drawn_ = std::make_shared<std::atomic<uint64_t>>(0);
};

void pick_class(const Multinomial&, KernelCall& call) {
  const TensorView weights = call.input(0);
  const TensorView y = call.output(0);
  const int64_t classes = weights.dim(1);
  const double* fraction = call.input(1).as<double>();
  auto* picked = y.as<int64_t>();
  auto* sums = call.workspace().scratch<double>(classes);
  for (int64_t row = 0; row < y.dim(0); ++row) {
    const double* first = weights.as<double>() + row * classes;
    std::partial_sum(first, first + classes, sums);
    const double total = classes > 0 ? sums[classes - 1] : 0;
    if (!(total > 0)) fail("row {} is not a distribution: its total weight is {}", row, total);
    for (int64_t i = 0; i < y.dim(1); ++i) {
      *picked++ = std::upper_bound(sums, sums + classes - 1, *fraction++ * total) - sums;
    }
  }
}

}  // namespace

struct RandomKernels {
  static constexpr std::array kEntries = {prepared_kernel<Random, Generator>(),
                                          kernel<Multinomial, pick_class>()};
};

KernelList random_kernels() { return list_of<RandomKernels>(); }

}  // namespace kiln::portable
