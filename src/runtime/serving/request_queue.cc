#include "runtime/serving/request_queue.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace kiln::serving {
namespace {

/// Padding is computed like anything else, so a request joins a batch only while the batch stays
/// within this multiple of its real elements.
constexpr double kMaxPaddedSize = 1.15;

/// Padding that is skipped still takes memory, so a batch with its padding stays within this
/// multiple of the budget of tokens.
constexpr double kMaxSkippedSize = 8;

int64_t tokens_of(const BatchShape& shape, int64_t first_row, int64_t rows) {
  if (shape.tokens.empty()) return 0;
  return std::reduce(shape.tokens.begin() + first_row, shape.tokens.begin() + first_row + rows);
}

double volume(int64_t rows, IntsView lengths) {
  auto result = static_cast<double>(rows);
  for (const int64_t length : lengths) result *= static_cast<double>(length);
  return result;
}

/// The size of a growing batch, with and without its padding.
class BatchVolume {
 public:
  /// Returns false, and adds nothing, if the batch would have too much padding, or would gain more
  /// of it than `worth`.
  bool try_add(int64_t rows, IntsView lengths, double worth) {
    Ints longest(lengths.begin(), lengths.end());
    for (size_t i = 0; i < longest_.size(); ++i) longest[i] = std::max(longest[i], longest_[i]);
    const double own = volume(rows, lengths), real = real_ + own;
    const double padded = volume(rows_ + rows, longest);
    if (padded > kMaxPaddedSize * real || padded - volume(rows_, longest_) - own > worth) {
      return false;
    }
    longest_ = std::move(longest);
    rows_ += rows;
    real_ = real;
    return true;
  }

  int64_t rows() const { return rows_; }
  double padded() const { return volume(rows_, longest_); }

 private:
  int64_t rows_ = 0;
  Ints longest_;
  double real_ = 0;
};

}  // namespace

void RequestQueue::push(std::shared_ptr<Request> request) {
  Entry& entry = entries_.emplace_back(Entry{std::move(request)});
  Request& added = *entry.request;
  added.is_queued = true;
  positions_.emplace(&added, std::prev(entries_.end()));
  if (added.options.deadline) entry.deadline = deadlines_.emplace(*added.options.deadline, &added);
  if (!added.batch) return;

  entry.group = &*groups_.try_emplace(added.batch->key).first;
  entry.group->second.rows += added.batch->rows;
  entry.group->second.tokens += tokens_of(*added.batch, 0, added.batch->rows);
  // Waiting for company may take half of the time that the request has.
  const TimePoint deadline = added.options.deadline.value_or(TimePoint::max());
  entry.due = added.arrival + std::min(batch_timeout_, (deadline - added.arrival) / 2);
}

RequestQueue::Next RequestQueue::take(TimePoint now) {
  TimePoint ready_at = TimePoint::max();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->group) {
      const auto [rows, tokens] = entry->group->second;
      if (entry->due <= now || rows >= max_rows_ || (max_tokens_ > 0 && tokens >= max_tokens_))
        return {max_tokens_ > 0 ? take_ragged_batch(entry) : take_batch(entry)};
      ready_at = std::min(ready_at, entry->due);
      continue;
    }
    const StreamState* stream = entry->request->stream.get();
    if (!stream || busy_streams_.insert(stream).second) return {{RequestPart{erase(entry)}}};
  }
  return {{}, ready_at};
}

Job RequestQueue::take_batch(Position first) {
  Job job;
  BatchVolume batch;
  const double padding_worth = costs_.fixed_volume();
  const Groups::value_type* group = first->group;
  int64_t unseen = group->second.rows;
  const auto consider = [&](Position entry) {
    const int64_t left = entry->rows_left();
    const int64_t rows = std::min(left, max_rows_ - batch.rows());
    unseen -= left;
    // Only a request that no batch could hold is split.
    if (rows < left && left <= max_rows_) return;
    if (batch.try_add(rows, entry->request->batch->lengths, padding_worth))
      take_rows(entry, rows, job);
  };

  // A deadline can make a request due before the older ones of its group, so start from the front.
  const Request* leader = first->request.get();
  consider(first);
  for (auto next = entries_.begin();
       unseen > 0 && batch.rows() < max_rows_ && next != entries_.end();) {
    const auto entry = next++;
    if (entry->group == group && entry->request.get() != leader) consider(entry);
  }
  return job;
}

Job RequestQueue::take_ragged_batch(Position first) {
  Job job;
  int64_t rows = 0, tokens = 0, longest = 0;
  // Returns whether all its rows fit. Only the first request of a batch is split.
  const auto consider = [&](Position entry) {
    const BatchShape& shape = *entry->request->batch;
    for (const int64_t length : shape.lengths) longest = std::max(longest, length);
    int64_t taken = 0;
    for (; taken < entry->rows_left(); ++taken, ++rows) {
      tokens += shape.tokens[entry->next_row + taken];
      if (rows > 0 && (rows == max_rows_ || tokens > max_tokens_ ||
                       volume(rows + 1, {&longest, 1}) > kMaxSkippedSize * max_tokens_)) {
        break;
      }
    }
    const bool fits = taken == entry->rows_left();
    if (fits || job.empty()) take_rows(entry, taken, job);
    return fits;
  };
  const Groups::value_type* group = first->group;
  bool has_room = consider(first);
  for (auto next = entries_.begin(); has_room && next != entries_.end();) {
    const auto entry = next++;
    if (entry->group == group) has_room = consider(entry);
  }
  return job;
}

void RequestQueue::take_rows(Position entry, int64_t rows, Job& job) {
  job.push_back({entry->request, entry->next_row, entry->next_row + rows});
  if (rows == entry->rows_left()) {
    erase(entry);
  } else {
    consume(*entry, rows);
  }
}

void RequestQueue::record(const Job& job, std::chrono::duration<double> time) {
  BatchVolume batch;
  for (const RequestPart& part : job) {
    const std::optional<BatchShape>& shape = part.request->batch;
    if (!shape || shape->lengths.empty() || part.error) return;
    batch.try_add(part.end - part.begin, shape->lengths, std::numeric_limits<double>::infinity());
  }
  costs_.add(batch.padded(), time.count());
}

void RequestQueue::consume(Entry& entry, int64_t rows) {
  Waiting& waiting = entry.group->second;
  waiting.rows -= rows;
  waiting.tokens -= tokens_of(*entry.request->batch, entry.next_row, rows);
  entry.next_row += rows;
  if (waiting.rows == 0) groups_.erase(groups_.find(entry.group->first));
}

std::shared_ptr<Request> RequestQueue::erase(Position position) {
  if (position->group) consume(*position, position->rows_left());
  std::shared_ptr<Request> request = std::move(position->request);
  request->is_queued = false;
  positions_.erase(request.get());
  if (position->deadline) deadlines_.erase(*position->deadline);
  entries_.erase(position);
  return request;
}

std::vector<std::shared_ptr<Request>> RequestQueue::remove_all() {
  std::vector<std::shared_ptr<Request>> removed;
  while (!entries_.empty()) removed.push_back(erase(entries_.begin()));
  return removed;
}

std::vector<std::shared_ptr<Request>> RequestQueue::remove_expired(TimePoint now) {
  std::vector<std::shared_ptr<Request>> removed;
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    removed.push_back(remove(*deadlines_.begin()->second));
  }
  return removed;
}

std::shared_ptr<Request> RequestQueue::remove(const Request& request) {
  return request.is_queued ? erase(positions_.at(&request)) : nullptr;
}

TimePoint RequestQueue::earliest_deadline() const {
  return deadlines_.empty() ? TimePoint::max() : deadlines_.begin()->first;
}

}  // namespace kiln::serving
