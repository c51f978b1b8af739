#pragma once

#include "compiler/lower/backend.h"

namespace kiln {

/// Float32 runs on the tuned kernels, with packed weights and fused epilogues. Everything else runs
/// on the portable ones.
class CpuBackend final : public Backend {
 public:
  CpuBackend(const BackendEntry& entry, LargerWeights larger) : Backend(entry), larger_(larger) {}

  bool supports(const Node& node) const override;
  bool wants_channels_last(const Node& node) const override;
  DevicePerf perf(int index, int threads) const override;
  NodeCost cost(const Node& node, const Roofline& roofline) const override;
  using Backend::edit;
  void edit(GraphPipeline& pipeline) const override;

 private:
  LargerWeights larger_;
};

}  // namespace kiln
