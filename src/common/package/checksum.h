#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kiln/tensor.h"

namespace kiln {

/// XXH3, 64 bits, with seed 0.
uint64_t checksum(std::span<const std::byte> bytes);

/// What `checksum` calls on a processor that has those instructions.
uint64_t checksum_with_avx2(const void* bytes, size_t size);

/// Of its type, its shape and its elements.
uint64_t tensor_checksum(const Tensor& tensor);

}  // namespace kiln
