#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "common/base/dtype.h"
#include "common/base/file.h"
#include "common/base/shape.h"
#include "kiln/tensor.h"

namespace kiln::io {

static_assert(std::endian::native == std::endian::little);

/// Throws unless `bytes` has exactly the elements of `shape`, each of `width` bytes.
inline void require_length(Bytes bytes, IntsView shape, size_t width) {
  size_t needed = 0;
  if (__builtin_mul_overflow(checked_element_count(shape), width, &needed)) {
    fail("the shape {} is too large", shape_text(shape));
  }
  if (bytes.size() != needed) {
    fail("{}the shape {} takes {} bytes of data, but the file has {}",
         bytes.size() < needed ? "it is truncated: " : "", shape_text(shape), needed, bytes.size());
  }
}

/// Copies elements that come from a file, clearing the bits that their type does not use.
inline Tensor copy_elements(DType dtype, const Ints& shape, Bytes bytes) {
  require_length(bytes, shape, element_size(dtype));
  Tensor tensor(dtype, shape);
  std::copy(bytes.begin(), bytes.end(), static_cast<std::byte*>(tensor.data()));
  if (const int bits = bit_width(dtype); bits < 8) {
    for (uint8_t& byte : tensor.elements<uint8_t>()) {
      byte = dtype == DType::kBool ? byte != 0 : byte & ((1 << bits) - 1);
    }
  }
  return tensor;
}

}  // namespace kiln::io
