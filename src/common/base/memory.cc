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
  // A second allocation, for the reference count, would take longer than a small layer.
  constexpr size_t kSmallBlock = 4096;
  if (bytes <= kSmallBlock) {
    auto block = std::make_shared_for_overwrite<std::byte[]>(bytes + kAlignment);
    std::byte* start = block.get() + -reinterpret_cast<uintptr_t>(block.get()) % kAlignment;
    return {std::move(block), start};
  }
#endif
#ifdef KILN_EXACT_BLOCKS
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, bytes == 0 ? 1 : bytes) != 0) out_of_memory(bytes);
#else
  // `posix_memalign` cannot reuse a freed block of the same size, so the heap would keep growing.
  void* memory = bytes < SIZE_MAX - kAlignment ? std::malloc(bytes + kAlignment) : nullptr;
  if (!memory) out_of_memory(bytes);
#endif
  auto* start = static_cast<std::byte*>(memory) + -reinterpret_cast<uintptr_t>(memory) % kAlignment;
  if (bytes >= 2 * kHugePage) {
    // Huge pages spare a large buffer most of its page faults and TLB misses. Only a hint.
    const size_t head = -reinterpret_cast<uintptr_t>(start) % kHugePage;
    madvise(start + head, (bytes - head) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return {start, [memory](std::byte*) { std::free(memory); }};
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
