// Built with -mavx2, so it must define no inline function that another file could share.

#include <cstddef>
#include <cstdint>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln {

uint64_t checksum_with_avx2(const void* bytes, size_t size) { return XXH3_64bits(bytes, size); }

}  // namespace kiln
