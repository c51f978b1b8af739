#include "common/package/checksum.h"

// Compiled in, since not every build of the library can be linked statically.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln {

uint64_t checksum(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  static const bool has_avx2 = __builtin_cpu_supports("avx2");
  if (has_avx2) return checksum_with_avx2(bytes.data(), bytes.size());
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t tensor_checksum(const Tensor& tensor) {
  std::vector<uint64_t> parts(tensor.shape().begin(), tensor.shape().end());
  parts.push_back(static_cast<uint64_t>(tensor.dtype()));
  if (tensor.dtype() == DType::kString) {
    for (const std::string_view text : tensor.elements<std::string_view>()) {
      parts.push_back(checksum(std::as_bytes(std::span(text))));
    }
  } else {
    parts.push_back(checksum({static_cast<const std::byte*>(tensor.data()), tensor.byte_size()}));
  }
  return checksum(std::as_bytes(std::span(parts)));
}

}  // namespace kiln
