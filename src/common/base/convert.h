#pragma once

#include <cstdint>
#include <vector>

#include "common/base/dtype.h"
#include "kiln/tensor.h"

namespace kiln {

struct ConvertOptions {
  enum class PowerRounding : uint8_t { kUp = 0, kDown = 1, kNearest = 2 };

  /// Whether a value beyond a float8 type's range becomes its largest, or else NaN or infinity.
  bool saturate = true;
  /// For float8_e8m0fnu, which holds only powers of two.
  PowerRounding power_rounding = PowerRounding::kUp;

  void fields(auto& visit) { visit("saturate", saturate), visit("power_rounding", power_rounding); }
};

/// Converts between any two real types (not strings or complex numbers) as ONNX's Cast does.
/// Floats round to nearest even. Integers wrap. A float becomes an integer by truncation, with NaN
/// as 0 and values beyond 64 bits clamped before they wrap.
void convert_elements(DType from, const void* source, DType to, void* target, int64_t count,
                      const ConvertOptions& options = {});

Tensor converted(const Tensor& tensor, DType to);

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  convert_elements(tensor.dtype(), tensor.data(), dtype_of<T>(), values.data(), tensor.size());
  return values;
}

/// A vector of `dtype` elements.
template <class T>
Tensor to_tensor(const std::vector<T>& values, DType dtype = dtype_of<T>()) {
  Tensor tensor(dtype, {static_cast<int64_t>(values.size())});
  convert_elements(dtype_of<T>(), values.data(), dtype, tensor.data(), tensor.size());
  return tensor;
}

}  // namespace kiln
