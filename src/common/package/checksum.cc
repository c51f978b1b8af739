#include "common/package/checksum.h"

#include <xxhash.h>
#ifdef __x86_64__
// Makes the plain names choose the processor's widest vectors at run time.
#include <xxh_x86dispatch.h>
#endif

namespace kiln {

uint64_t checksum(std::span<const std::byte> bytes) {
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
