#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/op_defs/summary.h"
#include "compiler/ir/graph.h"
#include "kiln/datum.h"
#include "kiln/profile.h"

namespace kiln {

/// Gathers one tensor's statistics over many runs.
class Observer {
 public:
  Observer(std::vector<std::string> names, std::optional<int> mean_axis, bool has_squares)
      : names_(std::move(names)), mean_axis_(mean_axis), has_squares_(has_squares) {}

  const std::vector<std::string>& names() const { return names_; }

  /// How many of the graph's outputs are this observer's.
  int output_count() const { return has_squares_ ? 3 : mean_axis_ ? 2 : 1; }
  /// Takes those of one run from the front of `outputs`.
  void add(std::span<const Datum> outputs);

  TensorProfile profile(int bins) const;

 private:
  std::vector<std::string> names_;
  std::optional<int> mean_axis_;
  bool has_squares_;
  Summary summary_;
  std::vector<double> sums_;
  std::vector<double> squares_;
};

/// Replaces the outputs of a freshly imported graph with statistics of each of its named float
/// tensors but the weights, and returns their observers in order. Since no pass has run, the names
/// include all that any version of any pass can keep. `aliases` gives a value's other names.
std::vector<Observer> observe(Graph& graph, const std::multimap<std::string, std::string>& aliases);

}  // namespace kiln
