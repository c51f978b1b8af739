#include "kernels/cpu/cache/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/cache/static_cache.h"
#include "kernels/cpu/cache/stretch.h"
#include "kernels/cpu/simd/float16.h"

// Each query's softmax is computed for one stretch of keys at a time, and the stretches are merged
// in order. A lone token's stretches go to different threads, and that gives the same bits.

namespace kiln::cpu {
namespace {

/// So many queries take a stretch in turn, while it is in the cache.
constexpr int64_t kTaskQueries = 48;

void store_strided(const float* from, int64_t count, float* to, int64_t stride) {
  for (int64_t i = 0; i < count; ++i) to[i * stride] = from[i];
}

void store_strided(const float* from, int64_t count, uint16_t* to, int64_t stride) {
  constexpr int64_t kPiece = 64;
  constexpr float kLargestHalf = 65504;
  for (int64_t done = 0; done < count; done += kPiece) {
    const int64_t size = std::min(kPiece, count - done);
    float bounded[kPiece];
    uint16_t halves[kPiece];
    for (int64_t i = 0; i < size; ++i)
      bounded[i] = std::clamp(from[done + i], -kLargestHalf, kLargestHalf);
    narrow_to_float16(bounded, halves, size);
    for (int64_t i = 0; i < size; ++i) to[(done + i) * stride] = halves[i];
  }
}

template <class T>
void write_entry(const CacheSlot& slot, const CacheEntry& entry, T* page, int64_t token) {
  for (int64_t head = 0; head < slot.heads; ++head) {
    T* keys = page + (slot.offset + head * slot.head_width()) * kPageTokens;
    T* values = keys + slot.key_depth * kPageTokens + token * slot.value_stride();
    store_strided(entry.keys + head * entry.key_stride, slot.key_depth, keys + token, kPageTokens);
    store_strided(entry.values + head * entry.value_stride, slot.value_depth, values, 1);
  }
}

/// Some of the queries that one sequence has for one head of the cache, and some of their
/// stretches.
struct Task {
  const RaggedBatch::Sequence* sequence;
  /// Of the sequence's first token, in the batch.
  int64_t first_row;
  int64_t head;
  /// They count [token][head of the group].
  IndexRange queries;
  IndexRange stretches;
  /// If the task has one of several stretches, where it leaves its sums. Otherwise null.
  float* partials;
};

class CachedAttentionRun {
 public:
  CachedAttentionRun(const CachedAttention& op, const CachedAttentionOperands& operands,
                     const RaggedBatch& batch, Workspace& workspace)
      : op_(op),
        operands_(operands),
        batch_(batch),
        workspace_(workspace),
        group_(operands.heads / op.slot.heads),
        stride_(PartialSums::kWeighted + op.slot.value_stride()) {}

  void run() {
    int64_t count = 0;
    double work = 0;
    for_each_task([&](const Task& task, bool) {
      ++count;
      work +=
          1.0 * (task.queries.size() + 2) *
          std::min(task.stretches.size() * kStretchKeys, keys_of(task, task.queries.end - 1).end);
    });
    const std::span tasks(workspace_.scratch<Task>(count), count);
    count = 0;
    for_each_task([&](Task task, bool is_split) {
      if (is_split) task.partials = workspace_.scratch<float>(task.queries.size() * stride_);
      tasks[count++] = task;
    });

    const auto buffers = workspace_.scratch_per_worker<float>(2 * kTaskQueries * stride_);
    if (operands_.static_cache)
      staging_ = workspace_.scratch_per_worker<float>(staging_size(op_.slot));
    const bool is_shared = useful_workers(work * op_.slot.head_width(), workspace_.workers()) > 1;
    run_tasks(count, is_shared, workspace_, [&](int64_t index, int worker) {
      const Task& task = tasks[index];
      if (task.partials) return attend(task, task.stretches.begin, task.partials, worker);
      float* totals = buffers[worker];
      float* partials = totals + kTaskQueries * stride_;
      int64_t stretch = task.stretches.begin;
      // Merging into empty totals would only copy.
      operands_.sinks ? begin(task, totals) : attend(task, stretch++, totals, worker);
      for (; stretch < task.stretches.end; ++stretch) {
        attend(task, stretch, partials, worker);
        merge(task, partials, totals);
      }
      finish(task, totals);
    });

    for (const Task& task : tasks) {
      if (!task.partials) continue;
      const IndexRange all = stretches_of(task);
      if (task.stretches.begin == all.begin) begin(task, buffers[0]);
      merge(task, task.partials, buffers[0]);
      if (task.stretches.end == all.end) finish(task, buffers[0]);
    }
  }

 private:
  /// Calls `visit(task, whether it is one of several for its queries)`.
  template <class Visit>
  void for_each_task(const Visit& visit) const {
    int64_t first_row = 0;
    for (const RaggedBatch::Sequence& sequence : batch_.sequences) {
      const int64_t queries = sequence.count * group_;
      for (int64_t head = 0; head < op_.slot.heads; ++head) {
        for (int64_t first = 0; first < queries; first += kTaskQueries) {
          Task task{&sequence, first_row, head, {first, std::min(first + kTaskQueries, queries)}};
          const IndexRange all = task.stretches = stretches_of(task);
          if (sequence.count > 1 || all.size() <= 1 || workspace_.workers() == 1) {
            visit(task, false);
            continue;
          }
          for (int64_t stretch = all.begin; stretch < all.end; ++stretch) {
            task.stretches = {stretch, stretch + 1};
            visit(task, true);
          }
        }
      }
      first_row += sequence.count;
    }
  }

  IndexRange keys_of(const Task& task, int64_t query) const {
    if (op_.reads_source) return {0, task.sequence->source_length};
    const int64_t end = task.sequence->past + query / group_ + 1;
    return {op_.window > 0 ? std::max<int64_t>(end - op_.window, 0) : 0, end};
  }

  IndexRange stretches_of(const Task& task) const {
    return {keys_of(task, task.queries.begin).begin / kStretchKeys,
            ceil_div(keys_of(task, task.queries.end - 1).end, kStretchKeys)};
  }

  int64_t head_of(const Task& task, int64_t query) const {
    return task.head * group_ + query % group_;
  }

  /// Of the queries and of the output.
  int64_t row_of(const Task& task, int64_t query) const {
    return (task.first_row + query / group_) * operands_.heads + head_of(task, query);
  }

  void attend(const Task& task, int64_t stretch, float* partials, int worker) const {
    std::array<Query, kTaskQueries> queries;
    for (int64_t i = 0; i < task.queries.size(); ++i) {
      const int64_t query = task.queries.begin + i;
      queries[i] = {
          operands_.q + row_of(task, query) * op_.slot.key_depth, keys_of(task, query),
          operands_.bias ? operands_.bias + head_of(task, query) * operands_.bias_stride : nullptr};
    }
    const std::span own = std::span(queries).first(task.queries.size());
    Stretch job{.op = op_,
                .dtype = batch_.dtype,
                .pages = op_.reads_source ? task.sequence->source_pages : task.sequence->pages,
                .head = task.head,
                .first_key = stretch * kStretchKeys,
                .queries = own,
                .bias_length = operands_.bias_length,
                .partials = partials,
                .partial_stride = stride_};
    if (!operands_.static_cache) return attend_to_stretch(job);
    job.head += (task.sequence - batch_.sequences.data()) * op_.slot.heads;
    attend_to_static_stretch(*operands_.static_cache, job, own, staging_[worker]);
  }

  void begin(const Task& task, float* totals) const {
    for (int64_t query = task.queries.begin; query < task.queries.end; ++query, totals += stride_) {
      std::fill_n(totals, stride_, 0.0F);
      totals[PartialSums::kLargest] = operands_.sinks ? operands_.sinks[head_of(task, query)]
                                                      : std::numeric_limits<float>::lowest();
      totals[PartialSums::kTotal] = operands_.sinks ? 1 : 0;
    }
  }

  void merge(const Task& task, const float* partials, float* totals) const {
    for (int64_t i = 0; i < task.queries.size(); ++i, partials += stride_, totals += stride_) {
      if (partials[PartialSums::kTotal] == 0) continue;
      if (totals[PartialSums::kTotal] == 0) {
        std::copy_n(partials, stride_, totals);
        continue;
      }
      const float ours = totals[PartialSums::kLargest], theirs = partials[PartialSums::kLargest];
      const float lesser = std::exp(-std::abs(ours - theirs));
      const float kept = ours < theirs ? lesser : 1, added = ours < theirs ? 1 : lesser;
      totals[PartialSums::kLargest] = std::max(ours, theirs);
      totals[PartialSums::kTotal] =
          totals[PartialSums::kTotal] * kept + partials[PartialSums::kTotal] * added;
      for (int64_t j = PartialSums::kWeighted; j < stride_; ++j)
        totals[j] = totals[j] * kept + partials[j] * added;
    }
  }

  void finish(const Task& task, const float* totals) const {
    const int64_t depth = op_.slot.value_depth;
    for (int64_t query = task.queries.begin; query < task.queries.end; ++query, totals += stride_) {
      float* output = operands_.output + row_of(task, query) * depth;
      const float inverse = 1 / totals[PartialSums::kTotal];
      for (int64_t j = 0; j < depth; ++j) output[j] = totals[PartialSums::kWeighted + j] * inverse;
    }
  }

  const CachedAttention& op_;
  const CachedAttentionOperands& operands_;
  const RaggedBatch& batch_;
  Workspace& workspace_;
  /// The query heads that share one head of the cache.
  int64_t group_;
  /// Between one query's `PartialSums` and the next's.
  int64_t stride_;
  PerWorker<float> staging_{};
};

}  // namespace

void write_to_cache(const CacheSlot& slot, const CacheEntry& entry, DType dtype, Pages pages,
                    int64_t position) {
  std::byte* page = pages[position / kPageTokens];
  dtype == DType::kFloat16
      ? write_entry(slot, entry, reinterpret_cast<uint16_t*>(page), position % kPageTokens)
      : write_entry(slot, entry, reinterpret_cast<float*>(page), position % kPageTokens);
}

void cached_attention(const CachedAttention& op, const CachedAttentionOperands& operands,
                      const RaggedBatch& batch, Workspace& workspace) {
  const CacheSlot& slot = op.slot;
  CacheEntry entry{operands.k, operands.v, slot.key_depth, slot.value_depth};
  for (int64_t row = 0; operands.k && row < std::ssize(batch.sequences); ++row) {
    const RaggedBatch::Sequence& sequence = batch.sequences[row];
    for (int64_t position = sequence.past; position < sequence.past + sequence.count; ++position) {
      operands.static_cache
          ? write_to_cache(*operands.static_cache, entry, batch.dtype, row * slot.heads, position)
          : write_to_cache(slot, entry, batch.dtype, sequence.pages, position);
      entry.keys += slot.heads * slot.key_depth;
      entry.values += slot.heads * slot.value_depth;
    }
  }
  CachedAttentionRun(op, operands, batch, workspace).run();
}

}  // namespace kiln::cpu
