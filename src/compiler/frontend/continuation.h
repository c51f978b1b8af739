#pragma once

#include <functional>
#include <map>

#include "compiler/frontend/region.h"

namespace kiln::frontend {

/// Work that follows a node or a subgraph, and takes its results. Where two branches give results
/// of different ranks, the work is done inside each of them, so it may be asked for more than once,
/// in a deeper region.
struct Continuation {
  /// Empty for no work.
  std::function<Values(Region& region, const Values& results)> work;
  /// Set if the work ends with the model's outputs, which alone may differ in rank between
  /// branches. It receives the shape of the highest rank, by the position of each that does.
  std::map<size_t, Dims>* varying_ranks = nullptr;

  Values operator()(Region& region, const Values& results) const {
    return work ? work(region, results) : results;
  }
};

}  // namespace kiln::frontend
