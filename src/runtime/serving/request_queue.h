#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/serving/request.h"
#include "runtime/serving/run_costs.h"

namespace kiln::serving {

/// The requests that wait, and the rule for what runs next. It has no threads, lock or clock.
///
/// The oldest request that is ready goes first. One that runs alone is ready unless its stream is
/// busy. One that is batched is ready once its batch is full, or its time to wait is up.
class RequestQueue {
 public:
  /// `max_tokens` is for requests that have `BatchShape::tokens`.
  RequestQueue(int64_t max_rows, std::chrono::nanoseconds batch_timeout, int64_t max_tokens = 0)
      : max_rows_(max_rows), max_tokens_(max_tokens), batch_timeout_(batch_timeout) {}

  size_t size() const { return entries_.size(); }

  void push(std::shared_ptr<Request> request);

  struct Next {
    /// Empty if nothing is ready.
    Job job;
    /// If so, when that will change by itself.
    TimePoint ready_at = TimePoint::max();
  };
  Next take(TimePoint now);

  /// Notes how long a job from `take` ran, which decides how far later ones are padded.
  void record(const Job& job, std::chrono::duration<double> time);

  /// Lets the stream's next request be taken.
  void release(const StreamState* stream) { busy_streams_.erase(stream); }

  std::vector<std::shared_ptr<Request>> remove_all();
  /// Those whose deadline is `now` or earlier.
  std::vector<std::shared_ptr<Request>> remove_expired(TimePoint now);
  /// Null if it is not here.
  std::shared_ptr<Request> remove(const Request& request);

  TimePoint earliest_deadline() const;

 private:
  struct Waiting {
    int64_t rows = 0;
    /// Counted only in ragged batches.
    int64_t tokens = 0;
  };
  /// By `BatchShape::key`.
  using Groups = std::unordered_map<std::string, Waiting>;

  using Deadlines = std::multimap<TimePoint, const Request*>;

  struct Entry {
    std::shared_ptr<Request> request;
    /// Null if it runs alone.
    Groups::value_type* group = nullptr;
    TimePoint due;
    int64_t next_row = 0;
    std::optional<Deadlines::iterator> deadline;

    int64_t rows_left() const { return request->batch->rows - next_row; }
  };
  using Position = std::list<Entry>::iterator;

  Job take_batch(Position first);
  Job take_ragged_batch(Position first);
  /// Moves an entry's next rows to the job.
  void take_rows(Position entry, int64_t rows, Job& job);
  /// Takes rows from an entry and from its group.
  void consume(Entry& entry, int64_t rows);
  std::shared_ptr<Request> erase(Position position);

  int64_t max_rows_;
  int64_t max_tokens_;
  std::chrono::nanoseconds batch_timeout_;
  std::list<Entry> entries_;
  std::unordered_map<const Request*, Position> positions_;
  Deadlines deadlines_;
  Groups groups_;
  RunCosts costs_;
  std::unordered_set<const StreamState*> busy_streams_;
};

}  // namespace kiln::serving
