#include "runtime/core/core_turn.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>

#include "common/base/interrupt.h"
#include "common/base/thread_pool.h"
#include "runtime/core/per_process.h"

namespace kiln {
namespace {

struct Cores {
  const int total = available_cores();
  std::mutex mutex;
  std::condition_variable changed;
  int taken = 0;
  std::list<const CoreTurn*> waiting;
};

Cores& process_cores() {
  // Never destroyed, since a run may outlast `main`.
  static auto* cores = new PerProcess<Cores>();
  return cores->get();
}

}  // namespace

CoreTurn::CoreTurn(int cores) : cores_(cores) {
  if (cores_ == 0) return;
  Cores& all = process_cores();
  cores_ = std::min(cores_, all.total);
  std::unique_lock lock(all.mutex);
  const auto place = all.waiting.insert(all.waiting.end(), this);
  const auto leave = [&](Cores*) {
    if (!lock) lock.lock();
    all.waiting.erase(place);
    all.changed.notify_all();
  };
  const std::unique_ptr<Cores, decltype(leave)> in_line(&all, leave);
  wait_for(all.changed, lock, std::chrono::nanoseconds::max(),
           [&] { return place == all.waiting.begin() && all.taken + cores_ <= all.total; });
  all.taken += cores_;
}

CoreTurn::~CoreTurn() {
  if (cores_ == 0) return;
  Cores& all = process_cores();
  const std::scoped_lock lock(all.mutex);
  all.taken -= cores_;
  all.changed.notify_all();
}

}  // namespace kiln
