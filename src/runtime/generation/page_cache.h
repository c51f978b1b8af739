#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/core/page_pool.h"

namespace kiln::generation {

/// The pages of all sequences. They form a tree by their tokens, so that sequences share the pages
/// of a common prefix, and a later one finds those of one that has ended. Only one thread may use
/// it at a time.
class PageCache {
 private:
  struct Page;

 public:
  /// The pages that one sequence holds. It must not outlive the cache.
  class Lease {
   public:
    /// It starts with as much of `known` as the cache has. If it is not `shared`, no later sequence
    /// will find its tokens.
    Lease(PageCache& cache, std::span<const int64_t> known, bool shared);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    /// How many tokens it has the keys and values of.
    int64_t length() const { return length_; }
    Pages pages() const { return addresses_; }

    /// Makes room for so many tokens in all. Returns false if other sequences hold too much.
    bool reserve(int64_t tokens);
    /// Records that the next tokens have been written.
    void commit(std::span<const int64_t> tokens);
    /// Counts memory that the sequence keeps elsewhere against the limit, or returns false.
    bool reserve_other(int64_t bytes);

   private:
    void hold(Page* page);
    bool add_page();

    PageCache& cache_;
    bool is_shared_;
    std::vector<Page*> held_;
    std::vector<std::byte*> addresses_;
    int64_t length_ = 0;
    int64_t other_pages_ = 0;
  };

  /// The pool must outlive it.
  PageCache(PagePool& pool, int64_t limit_bytes);

  int64_t capacity_in_tokens() const { return capacity_ * kPageTokens; }

 private:
  struct Page {
    std::shared_ptr<std::byte> bytes;
    /// A page that is not full has no children but empty ones.
    std::vector<int64_t> tokens;
    Page* parent = nullptr;
    std::vector<std::unique_ptr<Page>> children;
    int holders = 0;
    /// Its place in `idle_`, if it has no holders.
    std::list<Page*>::iterator idle_position;
  };

  /// Frees idle pages until so many more fit. Returns false, and frees none, if they cannot.
  bool make_room(int64_t pages);
  void release(Page* page) noexcept;
  void erase(Page* page) noexcept;

  PagePool& pool_;
  int64_t capacity_;
  /// Idle ones are not among these.
  int64_t held_pages_ = 0;
  int64_t most_held_ = 0;
  Page root_;
  /// From the least recently used. A page comes after all its descendants.
  std::list<Page*> idle_;
  /// The nodes of the pages that are held, so that releasing one allocates nothing.
  std::list<Page*> busy_;
};

}  // namespace kiln::generation
