#pragma once

#include <functional>
#include <set>
#include <string>

#include "compiler/ir/graph.h"

namespace kiln {

/// What the roofline model knows of a device. Rates are per second.
struct DevicePerf {
  int64_t memory = 0;
  int64_t sram_capacity = 0;
  double peak_compute = 0;
  double dram_bandwidth = 0;
  double sram_bandwidth = 0;
  double link_bandwidth = 0;
};

/// So many of the host's cores, each of which does `operations_per_cycle`.
DevicePerf host_perf(int threads, double operations_per_cycle);

struct NodeCost {
  double seconds = 0;
  /// How many bytes larger the node's weights are once packed.
  int64_t packing = 0;
  int64_t scratch = 0;
};

/// Prices nodes on one device, with each dynamic size at its bound.
struct Roofline {
  DevicePerf perf;
  int threads = 1;
  std::function<int64_t(const Dim&)> extent;
  /// The names of tensors that are said to stay in SRAM, though they are weights or large.
  std::set<std::string> in_sram;

  double elements(Value value) const;
  double bytes(Value value) const;

  /// The arithmetic of the plain algorithm. A multiply-add counts as two.
  double operations(const Node& node) const;

  /// The longest of the times for arithmetic, DRAM and SRAM. Weights, which `packing` enlarges, and
  /// tensors that are larger than the SRAM come from DRAM. A lookup reads only the rows it takes.
  double seconds(const Node& node, double operations, int64_t packing = 0) const;
};

/// If the node takes rows of a matrix of weights, that matrix, and otherwise null.
Value looked_up_table(const Node& node);

}  // namespace kiln
