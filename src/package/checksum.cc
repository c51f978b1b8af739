#include "package/checksum.h"

#include <xxhash.h>
#ifdef __x86_64__
// Makes the plain names choose the processor's widest vectors at run time.
#include <xxh_x86dispatch.h>
#endif

namespace kiln {

uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace kiln
