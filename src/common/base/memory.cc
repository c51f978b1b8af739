#include "common/base/memory.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

#include "common/base/error.h"

namespace kiln {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// AddressSanitizer must know exactly where each block ends.
#if defined(__SANITIZE_ADDRESS__)
#define KILN_EXACT_BLOCKS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define KILN_EXACT_BLOCKS
#endif
#endif

[[noreturn]] void out_of_memory(size_t bytes) {
  throw OutOfMemory(fmt::format("out of memory: {} bytes needed", bytes));
}

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
#ifndef KILN_EXACT_BLOCKS
  // `posix_memalign` passes by the allocator's per-thread cache, and takes longer than a small
  // layer. This also puts the reference count in the same block.
  constexpr size_t kSmallBlock = 4096;
  if (bytes <= kSmallBlock) {
    auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + kAlignment);
    std::byte* start = block.get() + -reinterpret_cast<uintptr_t>(block.get()) % kAlignment;
    return {std::move(block), start};
  }
#endif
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

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  if (bytes < kHugePage) return allocate(bytes);
  const size_t length = bytes + kHugePage;
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) out_of_memory(bytes);
  std::byte* start =
      static_cast<std::byte*>(memory) + -reinterpret_cast<uintptr_t>(memory) % kHugePage;
  madvise(start, bytes, MADV_HUGEPAGE);
  return {start, [=](std::byte*) { munmap(memory, length); }};
}

}  // namespace kiln
