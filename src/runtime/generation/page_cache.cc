#include "runtime/generation/page_cache.h"

#include <algorithm>

#include "common/base/integer.h"

namespace kiln::generation {
namespace {

/// So many tokens of ended sequences are kept, or as many as have ever been held at once.
constexpr int64_t kLeastIdleTokens = 4096;

}  // namespace

PageCache::PageCache(PagePool& pool, int64_t limit_bytes)
    : pool_(pool), capacity_(limit_bytes / pool.page_bytes()) {}

bool PageCache::make_room(int64_t pages) {
  if (held_pages_ + pages > capacity_) return false;
  while (held_pages_ + pages + std::ssize(idle_) > capacity_) erase(idle_.front());
  return true;
}

void PageCache::release(Page* page) noexcept {
  if (--page->holders > 0) return;
  --held_pages_;
  idle_.splice(idle_.end(), busy_, page->idle_position);
  if (page->tokens.empty()) erase(page);
  while (std::ssize(idle_) > std::max(most_held_, kLeastIdleTokens / kPageTokens))
    erase(idle_.front());
}

void PageCache::erase(Page* page) noexcept {
  idle_.erase(page->idle_position);
  std::erase_if(page->parent->children, [page](const auto& child) { return child.get() == page; });
}

PageCache::Lease::Lease(PageCache& cache, std::span<const int64_t> known, bool shared)
    : cache_(cache), is_shared_(shared) {
  held_.reserve(known.size() / kPageTokens + 1);
  addresses_.reserve(held_.capacity());
  for (Page* page = &cache.root_;; known = known.subspan(kPageTokens)) {
    Page* best = nullptr;
    int64_t common = 0;
    for (const auto& child : page->children) {
      const int64_t count = std::ranges::mismatch(child->tokens, known).in2 - known.begin();
      if (count > common) best = child.get(), common = count;
    }
    if (!best) return;
    const bool is_whole = common == kPageTokens;
    if (is_whole || (best->holders == 0 && common == std::ssize(best->tokens))) {
      hold(page = best);
      length_ += common;
      if (is_whole) continue;
      return;
    }
    // The rest of that page is another's. Making room may free it, so its bytes are kept here.
    const std::shared_ptr<std::byte> bytes = best->bytes;
    try {
      if (!add_page()) return;
      cache.pool_.copy(addresses_.back(), bytes.get());
    } catch (const std::exception&) {
      return;  // The tokens are computed again, if there is memory by then.
    }
    commit(known.first(common));
    return;
  }
}

PageCache::Lease::~Lease() {
  cache_.held_pages_ -= other_pages_;
  for (auto page = held_.rbegin(); page != held_.rend(); ++page) cache_.release(*page);
}

void PageCache::Lease::hold(Page* page) {
  held_.push_back(page);
  addresses_.push_back(page->bytes.get());
  if (page->holders++ > 0) return;
  cache_.busy_.splice(cache_.busy_.end(), cache_.idle_, page->idle_position);
  cache_.most_held_ = std::max(cache_.most_held_, ++cache_.held_pages_);
}

bool PageCache::Lease::add_page() {
  if (!cache_.make_room(1)) return false;
  if (held_.size() == held_.capacity()) held_.reserve(2 * held_.size());
  addresses_.reserve(held_.capacity());
  auto page = std::make_unique<Page>();
  page->bytes = cache_.pool_.take();
  page->tokens.reserve(kPageTokens);
  page->parent = held_.empty() ? &cache_.root_ : held_.back();
  std::list<Page*> node = {page.get()};
  page->idle_position = node.begin();
  Page* added = page->parent->children.emplace_back(std::move(page)).get();
  cache_.idle_.splice(cache_.idle_.end(), node);
  hold(added);
  return true;
}

bool PageCache::Lease::reserve(int64_t tokens) {
  const int64_t missing = ceil_div(tokens, kPageTokens) - std::ssize(held_);
  if (missing > 0 && !cache_.make_room(missing)) return false;
  for (int64_t i = 0; i < missing; ++i) add_page();
  return true;
}

void PageCache::Lease::commit(std::span<const int64_t> tokens) {
  for (const int64_t token : tokens) {
    if (is_shared_) held_[length_ / kPageTokens]->tokens.push_back(token);
    ++length_;
  }
}

bool PageCache::Lease::reserve_other(int64_t bytes) {
  const int64_t pages = ceil_div(bytes, cache_.pool_.page_bytes());
  if (!cache_.make_room(pages)) return false;
  cache_.held_pages_ += pages;
  other_pages_ += pages;
  return true;
}

}  // namespace kiln::generation
