#include "base/memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

#include "base/error.h"

namespace kiln {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

[[noreturn]] void out_of_memory(size_t bytes) { fail("out of memory: {} bytes needed", bytes); }

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, bytes == 0 ? 1 : bytes) != 0) out_of_memory(bytes);
  auto* start = static_cast<std::byte*>(memory);
  if (bytes >= 2 * kHugePage) {
    // Huge pages spare a large buffer most of its page faults and TLB misses. Only a hint.
    const size_t head = -reinterpret_cast<uintptr_t>(start) % kHugePage;
    madvise(start + head, (bytes - head) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return {start, [](std::byte* block) { std::free(block); }};
}

}  // namespace kiln
