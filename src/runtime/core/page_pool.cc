#include "runtime/core/page_pool.h"

#include <algorithm>
#include <cstring>

#include "common/base/error.h"
#include "common/base/integer.h"
#include "common/base/memory.h"

namespace kiln {
namespace {

constexpr int64_t kFirstSlabPages = 8;

/// Copies in the host's memory.
struct StagedPages {
  StagedPages(size_t count, int64_t page_bytes) : bytes(count * page_bytes) {
    for (size_t i = 0; i < count; ++i) pages.push_back(bytes.data() + i * page_bytes);
  }

  std::vector<std::byte> bytes;
  std::vector<std::byte*> pages;
};

}  // namespace

PagePool::PagePool(DeviceMemory* memory, int64_t page_bytes, int64_t usual_pages)
    : memory_(memory), page_bytes_(page_bytes), usual_pages_(usual_pages) {}

PagePool::Page PagePool::take() {
  if (!memory_) {
    Page page = allocate(page_bytes_);
    // The host's kernels compute with the places that are not yet written, and drop those results.
    std::memset(page.get(), 0, page_bytes_);
    return page;
  }
  if (stock_->free.empty()) add_slab();
  std::byte* page = stock_->free.back();
  stock_->free.pop_back();
  return {page, [stock = stock_](std::byte* freed) { stock->free.push_back(freed); }};
}

void PagePool::add_slab() {
  if (slabs_.size() == kMaxSlabs) {
    fail("a cache on {} holds at most {} tokens", memory_->name(), pages_ * kPageTokens);
  }
  int64_t count = std::max(pages_, kFirstSlabPages);
  if (pages_ < usual_pages_) count = std::min(count, usual_pages_ - pages_);
  const size_t bytes = checked_mul(count, page_bytes_);
  stock_->free.reserve(pages_ + count);
  std::byte* first = stock_->slabs.emplace_back(memory_->allocate(bytes)).get();
  slabs_.emplace_back(first, bytes);
  for (int64_t i = count; i-- > 0;) stock_->free.push_back(first + i * page_bytes_);
  pages_ += count;
}

void PagePool::copy(std::byte* to, const std::byte* from) const {
  if (!memory_) {
    std::memcpy(to, from, page_bytes_);
    return;
  }
  const std::unique_ptr<DeviceQueue> queue = memory_->open_queue();
  queue->copy(to, from, page_bytes_);
  queue->wait();
}

void PagePool::fill(Pages pages, FunctionRef<void(Pages)> use) const {
  if (!memory_) return use(pages);
  const StagedPages staged(pages.size(), page_bytes_);
  use(staged.pages);
  const std::unique_ptr<DeviceQueue> queue = memory_->open_queue();
  for (size_t i = 0; i < pages.size(); ++i) queue->write(pages[i], staged.pages[i], page_bytes_);
  queue->wait();
}

void PagePool::read(Pages pages, FunctionRef<void(Pages)> use) const {
  if (!memory_) return use(pages);
  const StagedPages staged(pages.size(), page_bytes_);
  const std::unique_ptr<DeviceQueue> queue = memory_->open_queue();
  for (size_t i = 0; i < pages.size(); ++i) queue->read(staged.pages[i], pages[i], page_bytes_);
  queue->wait();
  use(staged.pages);
}

}  // namespace kiln
