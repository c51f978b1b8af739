#include <random>
#include <set>

#include "common/base/convert.h"
#include "common/base/shape.h"
#include "kiln/io.h"

namespace kiln {
namespace {

using Sizes = std::map<std::string, int64_t>;

/// A multiple of the strides of common vision models, and a common length of text.
constexpr int64_t kDefaultSize = 128;

void require_known_axes(const std::vector<Anchor>& inputs, const Sizes& dims) {
  std::set<std::string> known;
  for (const Anchor& input : inputs) {
    for (const Axis& axis : input.shape) {
      if (axis.size == Axis::kDynamic) known.insert(axis.name);
    }
  }
  for (const auto& [name, size] : dims) {
    if (known.contains(name)) continue;
    std::string names;
    for (const std::string& other : known) names += (names.empty() ? "'" : ", '") + other + "'";
    fail("the package has no dynamic axis '{}'; it has {}", name, known.empty() ? "none" : names);
  }
}

void learn_sizes(const Anchor& input, const Datum& datum, Sizes& sizes) {
  if (datum.kind() != Kind::kTensor) return;
  const Ints& shape = datum.tensor().shape();
  if (shape.size() != input.shape.size()) return;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (input.shape[i].size == Axis::kDynamic) sizes.try_emplace(input.shape[i].name, shape[i]);
  }
}

Tensor generate(DType dtype, const Ints& shape, std::minstd_rand& random) {
  if (dtype == DType::kString) {
    return Tensor::of_strings(shape, std::vector<std::string>(checked_element_count(shape), "a"));
  }
  Tensor tensor(DType::kFloat32, shape);
  for (float& value : tensor.elements<float>()) {
    // The standard's distributions give different values in each library.
    const float fraction = static_cast<float>(random() >> 7) * 0x1p-24f;
    value = is_float(dtype) ? 2 * fraction - 1 : bit_width(dtype) == 8 ? 256 * fraction : 1;
  }
  return converted(tensor, dtype);
}

Datum generate(const Anchor& input, Sizes& sizes, std::minstd_rand& random) {
  if (input.kind != Kind::kTensor || input.dtype == DType::kComplex64 ||
      input.dtype == DType::kComplex128) {
    if (input.optional) return {};
    fail("cannot make up a value for input '{}'; give it one (--input NAME=FILE)", input.name);
  }
  Ints shape;
  for (const Axis& axis : input.shape) {
    const int64_t fallback = shape.empty() ? 1 : kDefaultSize;
    shape.push_back(axis.size == Axis::kDynamic
                        ? sizes.try_emplace(axis.name, fallback).first->second
                        : axis.size);
  }
  return generate(input.dtype, shape, random);
}

}  // namespace

NamedData generate_inputs(const Package& package, NamedData given, const Sizes& dims) {
  require_known_axes(package.inputs(), dims);
  Sizes sizes = dims;
  for (const Anchor& input : package.inputs()) {
    if (const auto found = given.find(input.name); found != given.end()) {
      learn_sizes(input, found->second, sizes);
    }
  }
  std::minstd_rand random;
  for (const Anchor& input : package.inputs()) {
    if (!given.contains(input.name)) given[input.name] = generate(input, sizes, random);
  }
  return given;
}

}  // namespace kiln
