#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/registry/registry.h"
#include "compiler/ir/graph.h"
#include "compiler/lower/cost.h"
#include "compiler/lower/schedule.h"

namespace kiln {

/// A named step of a pipeline. It sees one graph or schedule: the pipeline visits the regions.
template <class Subject>
struct Pass {
  std::string_view name;
  std::function<void(Subject&)> run;
};

using GraphPipeline = std::vector<Pass<Graph>>;
using SchedulePipeline = std::vector<Pass<Schedule>>;

/// The compile-time half of a backend: what a kind of device can run, and how a graph gets there.
class Backend {
 public:
  /// The entry must outlive it.
  explicit Backend(const BackendEntry& entry) : entry_(entry) {}
  virtual ~Backend() = default;

  const std::string& name() const { return entry_.name; }
  const std::string& device() const { return entry_.hardware; }

  /// If not, the load program uploads every replaceable weight.
  bool shares_host_memory() const { return entry_.is_host(); }

  /// Whether the device has a kernel for the node as it stands. If not, the node is decomposed.
  virtual bool supports(const Node& node) const = 0;

  /// Why it does not support the node, such as "it has no kernel for top_k".
  virtual std::string why_unsupported(const Node& node) const;

  /// Of the backend's device number `index`, for what a device file leaves out. By default they are
  /// those of plain code on so many of the host's threads.
  virtual DevicePerf perf(int index, int threads) const;
  /// What a node will cost once lowered, judged before the backend's own passes have run. By
  /// default: the roofline's time for the plain algorithm, with no packing and no scratch.
  virtual NodeCost cost(const Node& node, const Roofline& roofline) const;

  /// Whether a convolution, a pool or an instance norm should see its channels last.
  virtual bool wants_channels_last(const Node& /*node*/) const { return false; }

  /// Each is given the standard pipeline, to change as it likes.
  virtual void edit(GraphPipeline& /*pipeline*/) const {}
  virtual void edit(SchedulePipeline& /*pipeline*/) const {}

  /// Throws one error that lists every node, in regions too, that the backend cannot run.
  void check(const Graph& graph) const;

 private:
  const BackendEntry& entry_;
};

/// The pass of this name, which must be there.
GraphPipeline::iterator find_pass(GraphPipeline& pipeline, std::string_view name);

}  // namespace kiln
