#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/base/device_memory.h"
#include "common/base/function_ref.h"
#include "kernels/interface/ragged_batch.h"

namespace kiln {

/// Where the pages of a key-value cache come from. On a device they are cut from slabs that double
/// in size, so that the cache grows with no copy and a kernel can be given all of it. Only one
/// thread may use a pool, or free its pages, at a time.
class PagePool {
 public:
  using Page = std::shared_ptr<std::byte>;

  /// With no `memory`, pages are the host's. A slab is cut short where it would pass `usual_pages`.
  PagePool(DeviceMemory* memory, int64_t page_bytes, int64_t usual_pages);

  int64_t page_bytes() const { return page_bytes_; }
  Slabs slabs() const { return slabs_; }

  /// It may outlive the pool.
  Page take();

  void copy(std::byte* to, const std::byte* from) const;
  /// Each calls `use` with pages in the host's memory, which stand for these.
  void fill(Pages pages, FunctionRef<void(Pages)> use) const;
  void read(Pages pages, FunctionRef<void(Pages)> use) const;

 private:
  struct Stock {
    std::vector<std::shared_ptr<std::byte>> slabs;
    /// It has room for every page.
    std::vector<std::byte*> free;
  };

  void add_slab();

  DeviceMemory* memory_;
  int64_t page_bytes_;
  int64_t usual_pages_;
  int64_t pages_ = 0;
  std::shared_ptr<Stock> stock_ = std::make_shared<Stock>();
  std::vector<std::span<std::byte>> slabs_;
};

}  // namespace kiln
