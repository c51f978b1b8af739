#include "compiler/driver/comparer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/base/convert.h"
#include "common/base/error.h"
#include "common/base/shape.h"

namespace kiln {
namespace {

/// A tensor of smaller values is taken to hold only the rounding errors of larger ones.
constexpr double kSmallestScale = 1e-4;

double default_tolerance(DType dtype) {
  return dtype == DType::kFloat64 ? 1e-6 : dtype == DType::kFloat32 ? 1e-3 : 2e-2;
}

std::string position_text(int64_t index, IntsView shape) {
  Ints position(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return shape_text(position);
}

std::string element_text(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString)
    return fmt::format("'{}'", tensor.elements<std::string_view>()[index]);
  if (is_float(dtype)) return fmt::format("{:.7g}", to_vector<double>(tensor)[index]);
  if (is_signed_integer(dtype)) return std::to_string(to_vector<int64_t>(tensor)[index]);
  if (is_integer(dtype) || dtype == DType::kBool) {
    return std::to_string(to_vector<uint64_t>(tensor)[index]);
  }
  return "a complex number";
}

using Mismatch = Comparer::Mismatch;

std::string describe(const Tensor& actual, const Tensor& expected, int64_t index) {
  return fmt::format("element {} is {}, and should be {}", position_text(index, actual.shape()),
                     element_text(actual, index), element_text(expected, index));
}

Mismatch compare_exactly(const Tensor& actual, const Tensor& expected) {
  const size_t width = element_size(actual.dtype());
  const auto bytes = [&](const Tensor& tensor, int64_t i) {
    if (tensor.dtype() == DType::kString) return tensor.elements<std::string_view>()[i];
    return std::string_view(static_cast<const char*>(tensor.data()) + i * width, width);
  };
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (bytes(actual, i) != bytes(expected, i)) return describe(actual, expected, i);
  }
  return std::nullopt;
}

}  // namespace

void Comparer::add(const std::string& name, const Datum& actual, const Datum& expected) {
  if (result_.difference) return;
  names_.insert(name);
  result_.tensors_compared = static_cast<int>(names_.size());
  const Mismatch mismatch = quantized_.contains(name)
                                ? compare(actual.tensor(), expected.tensor(), true)
                                : compare(actual, expected);
  if (mismatch) result_.difference = {name, *mismatch};
}

Mismatch Comparer::compare(const Datum& actual, const Datum& expected) {
  if (actual.kind() != expected.kind()) return "only one of the two is empty";
  if (actual.kind() == Kind::kTensor) return compare(actual.tensor(), expected.tensor());
  const size_t count = actual.items().size();
  if (count != expected.items().size()) {
    return fmt::format("it has {} tensors, and should have {}", count, expected.items().size());
  }
  for (size_t i = 0; i < count; ++i) {
    if (const Mismatch mismatch = compare(actual.items()[i], expected.items()[i])) {
      return fmt::format("in its tensor {}, {}", i, *mismatch);
    }
  }
  return std::nullopt;
}

Mismatch Comparer::compare(const Tensor& actual, const Tensor& expected, bool is_quantized) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("it is {}{}, and should be {}{}", dtype_name(actual.dtype()),
                       shape_text(actual.shape()), dtype_name(expected.dtype()),
                       shape_text(expected.shape()));
  }
  if (is_float(actual.dtype())) return compare_numbers(actual, expected, kSmallestScale);
  return is_quantized ? compare_numbers(actual, expected,
                                        std::ldexp(1.0, std::max(bit_width(actual.dtype()), 8)))
                      : compare_exactly(actual, expected);
}

Mismatch Comparer::compare_numbers(const Tensor& actual, const Tensor& expected, double scale) {
  const std::vector<double> found = to_vector<double>(actual);
  const std::vector<double> wanted = to_vector<double>(expected);
  double worst = 0;
  int64_t worst_index = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(wanted[i])) scale = std::max(scale, std::abs(wanted[i]));
    if (found[i] == wanted[i] || (std::isnan(found[i]) && std::isnan(wanted[i]))) continue;
    double error = std::abs(found[i] - wanted[i]);
    if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
    if (error > worst) worst = error, worst_index = i;
  }
  const double error = worst / scale;
  const double tolerance = tolerance_.value_or(default_tolerance(actual.dtype()));
  result_.largest_error = std::max(result_.largest_error, error);
  if (error <= tolerance) return std::nullopt;
  return fmt::format("{} (an error of {:.1e}, where {:.1e} is allowed)",
                     describe(actual, expected, worst_index), error, tolerance);
}

}  // namespace kiln
