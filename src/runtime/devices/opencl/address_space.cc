#include "runtime/devices/opencl/address_space.h"

#include "common/base/error.h"
#include "common/base/integer.h"
#include "common/base/memory.h"

namespace kiln::gpu {

void* AddressSpace::add(Owned<cl_mem> buffer, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = firsts_.try_emplace(buffer.get(), next_);
  if (is_new) {
    ranges_.emplace(next_, Range{std::move(buffer)});
    // With a gap, so that the end of one buffer is not the start of the next.
    next_ += round_up(bytes + 1, kAlignment);
  }
  ++ranges_.at(entry->second).uses;
  return reinterpret_cast<void*>(entry->second);  // NOLINT(performance-no-int-to-ptr)
}

void AddressSpace::remove(void* first) {
  const std::scoped_lock lock(mutex_);
  const auto range = ranges_.find(reinterpret_cast<uintptr_t>(first));
  if (--range->second.uses > 0) return;
  firsts_.erase(range->second.buffer.get());
  ranges_.erase(range);
}

AddressSpace::Place AddressSpace::find(const void* pointer) {
  if (!pointer) return {};
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const std::scoped_lock lock(mutex_);
  KILN_ASSERT(!ranges_.empty() && address >= ranges_.begin()->first);
  const auto& [first, range] = *std::prev(ranges_.upper_bound(address));
  return {range.buffer.get(), static_cast<cl_long>(address - first)};
}

}  // namespace kiln::gpu
