#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "common/base/function_ref.h"
#include "common/base/integer.h"
#include "common/base/memory.h"
#include "common/base/thread_pool.h"

namespace kiln {

/// One aligned scratch array for each worker of a parallel loop.
template <class T>
struct PerWorker {
  T* first;
  int64_t stride;
  T* operator[](int worker) const { return first + worker * stride; }
};

/// What a kernel borrows while it runs: threads and scratch memory.
class Workspace {
 public:
  /// Gives back, when it ends, the scratch memory that was taken since it began. Scopes nest.
  class Scope {
   public:
    explicit Scope(Workspace& work) : work_(work), used_(work.used_) {
      if (used_ == 0) work.release_scratch();
    }
    ~Scope() { work_.rewind(used_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Workspace& work_;
    size_t used_;
  };

  explicit Workspace(ThreadPool& pool) : pool_(&pool) {}

  int workers() const { return pool_->size(); }

  /// See `ThreadPool::run`. Loops do not nest.
  void parallel_for(int64_t count, ThreadPool::Task task) { pool_->run(count, task); }

  /// Cuts [0, count) at multiples of `grain` into a few ranges for each worker. Choose `grain` so
  /// that it takes some microseconds: a smaller job stays on the calling thread.
  void parallel_ranges(int64_t count, int64_t grain,
                       FunctionRef<void(int64_t begin, int64_t end, int worker)> body);

  /// Uninitialized, aligned memory that lasts until its scope ends or `release_scratch` is called.
  /// Not for use inside a parallel loop. Allocates only until the largest demand has been seen.
  template <class T>
  T* scratch(int64_t count) {
    return reinterpret_cast<T*>(take(checked_mul(count, sizeof(T))));
  }

  template <class T>
  PerWorker<T> scratch_per_worker(int64_t count) {
    const int64_t stride = round_up(count, kAlignment);
    return {scratch<T>(checked_mul(stride, workers())), stride};
  }

  void release_scratch() {
    rewind(0);
    if (peak_ > capacity_) grow();
  }

  /// Frees the scratch memory if it `is_oversized` for all that was taken since the last call.
  void trim();

 private:
  std::byte* take(size_t bytes);
  void rewind(size_t used) {
    while (!overflow_.empty() && overflow_.back().offset >= used) overflow_.pop_back();
    used_ = used;
  }
  void grow();

  /// Stands in for the part of the block that would have begun at `offset`.
  struct Overflow {
    size_t offset;
    std::shared_ptr<std::byte> memory;
  };

  ThreadPool* pool_;
  std::shared_ptr<std::byte> block_;
  size_t capacity_ = 0;
  size_t used_ = 0;
  size_t peak_ = 0;
  std::vector<Overflow> overflow_;
};

}  // namespace kiln
