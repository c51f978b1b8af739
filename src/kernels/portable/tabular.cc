#include "common/op_defs/tabular.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <unordered_map>

#include "kernels/portable/numeric.h"

namespace kiln::portable {
namespace {

/// Finds the last position of a key in a list, which must outlive it if it holds strings.
template <class Key>
class Positions {
 public:
  void add(Key key) { positions_[key] = count_++; }

  /// The length of the list, if the key is not in it.
  int64_t operator()(Key key) const {
    const auto found = positions_.find(key);
    return found == positions_.end() ? count_ : found->second;
  }

 private:
  std::unordered_map<Key, int64_t> positions_;
  int64_t count_ = 0;
};

/// The same for equal floats, and for all NaNs.
int64_t float_key(double value) {
  return std::isnan(value) ? -1 : std::bit_cast<int64_t>(value + 0.0);
}

class LookupTable {
 public:
  explicit LookupTable(Lookup op) : op_(std::make_shared<const Lookup>(std::move(op))) {
    for (const int64_t key : op_->integers) numbers_.add(key);
    for (const double key : op_->floats) numbers_.add(float_key(key));
    for (const std::string& key : op_->strings) strings_.add(key);
  }

  void operator()(KernelCall& call) const {
    const TensorView x = call.input(0);
    const TensorView y = call.output(0);
    if (x.dtype == DType::kString) {
      find_all(x.as<std::string_view>(), y, strings_);
    } else if (is_float(x.dtype)) {
      find_all(read_as<double>(x, call), y, [&](double key) { return numbers_(float_key(key)); });
    } else {
      find_all(read_as<int64_t>(x, call), y, numbers_);
    }
  }

 private:
  template <class T, class Find>
  void find_all(const T* keys, const TensorView& y, const Find& find) const {
    auto* positions = y.as<int64_t>();
    for (int64_t i = 0; i < y.size; ++i) {
      positions[i] = find(keys[i]);
      if (op_->required && positions[i] == op_->key_count()) {
        fail("'{}' is not a known category", keys[i]);
      }
    }
  }

  std::shared_ptr<const Lookup> op_;  ///< Owns the text of `strings_`.
  Positions<int64_t> numbers_;
  Positions<std::string_view> strings_;
};

void zip_map(const ZipMap&, KernelCall& call) {
  *call.output(0).container = Container({call.input(0).clone(), call.input(1).clone()});
}

/// Strings are kept anew, because the result may outlive the map.
void copy_element(const TensorView& from, int64_t source, const TensorView& to, int64_t target,
                  KernelCall& call) {
  if (to.dtype == DType::kString) {
    to.as<std::string_view>()[target] = call.keep(std::string(from.as<std::string_view>()[source]));
    return;
  }
  const size_t width = element_size(to.dtype);
  std::memcpy(to.as<std::byte>() + target * width, from.as<std::byte>() + source * width, width);
}

template <class Key>
void get_from_map(KernelCall& call) {
  const std::span<const Tensor> map = call.input(0).container->items();
  Positions<Key> positions;
  for (const Key key : map[0].elements<Key>()) positions.add(key);
  const TensorView values = view_of(map[1]);
  const Key* wanted = call.input(1).as<Key>();
  const TensorView fallback = call.input(2);
  const TensorView y = call.output(0);
  for (int64_t i = 0; i < y.size; ++i) {
    const int64_t position = positions(wanted[i]);
    const bool found = position < values.size;
    copy_element(found ? values : fallback, found ? position : 0, y, i, call);
  }
}

void map_get(const MapGet&, KernelCall& call) {
  if (call.input(1).dtype == DType::kString) return get_from_map<std::string_view>(call);
  get_from_map<int64_t>(call);
}

void map_values(const MapValues&, KernelCall& call) {
  const std::span<const Tensor> map = call.input(0).container->items();
  const auto keys = map[0].elements<int64_t>();
  const int64_t count = std::ssize(keys);
  call.bind({&count, 1});
  auto* order = call.workspace().scratch<int64_t>(count);
  std::iota(order, order + count, 0);
  std::sort(order, order + count, [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  const TensorView y = call.output(0);
  for (int64_t i = 0; i < count; ++i) copy_element(view_of(map[1]), order[i], y, i, call);
}

/// Minimizes p' q p over distributions p, one coordinate at a time: the second method of Wu, Lin
/// and Weng (2004). It stops where LIBSVM does, so that the answers are those of the trained model.
void minimize_on_simplex(const double* q, int64_t size, double* p) {
  constexpr int kMaxSweeps = 100;
  const double tolerance = 0.005 / static_cast<double>(size);
  const auto gradient = [&](int64_t i) {
    return std::inner_product(p, p + size, q + i * size, 0.0);
  };
  std::fill_n(p, size, 1 / static_cast<double>(size));
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    double objective = 0;
    for (int64_t i = 0; i < size; ++i) objective += p[i] * gradient(i);
    bool converged = true;
    for (int64_t i = 0; i < size; ++i) converged &= std::abs(gradient(i) - objective) < tolerance;
    if (converged) return;

    for (int64_t i = 0; i < size; ++i) {
      const double slope = gradient(i);
      const double curvature = q[i * size + i];
      const double step = (objective - slope) / curvature;
      const double shrink = 1 / (1 + step);
      objective = (objective + step * (2 * slope + step * curvature)) * shrink * shrink;
      p[i] += step;
      for (int64_t j = 0; j < size; ++j) p[j] *= shrink;
    }
  }
}

void couple_pairs(const CouplePairs& op, KernelCall& call) {
  const int64_t classes = op.classes;
  const float* pair = call.input(0).as<float>();
  const TensorView y = call.output(0);
  auto* q = call.workspace().scratch<double>(classes * classes);
  auto* p = call.workspace().scratch<double>(classes);
  for (int64_t row = 0; row < y.dim(0); ++row) {
    // p' q p is the sum over pairs of (loss * p[i] - win * p[j])^2.
    std::fill_n(q, classes * classes, 0);
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j) {
        const double win = *pair++;
        const double loss = 1 - win;
        q[i * classes + i] += loss * loss;
        q[j * classes + j] += win * win;
        q[i * classes + j] = q[j * classes + i] = -win * loss;
      }
    }
    minimize_on_simplex(q, classes, p);
    std::copy_n(p, classes, y.as<float>() + row * classes);
  }
}

}  // namespace

struct TabularKernels {
  static constexpr std::array kEntries = {
      prepared_kernel<Lookup, LookupTable>(),
      kernel<ZipMap, zip_map>(),
      kernel<MapGet, map_get>(),
      kernel<MapValues, map_values>(),
      kernel<CouplePairs, couple_pairs>(),
  };
};

KernelList tabular_kernels() { return list_of<TabularKernels>(); }

}  // namespace kiln::portable
