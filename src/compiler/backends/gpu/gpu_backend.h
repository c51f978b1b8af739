#pragma once

#include <string>
#include <vector>

#include "compiler/lower/backend.h"
#include "kernels/gpu/hardware.h"

namespace kiln {

/// The generated kernels of `kernels/gpu`. OpenCL and CUDA get the same instructions.
class GpuBackend final : public Backend {
 public:
  /// Lists the API's devices in this machine, which may be none.
  using ListHardware = std::function<std::vector<gpu::Hardware>()>;

  /// Only `perf` calls `list`, so compiling needs no GPU.
  GpuBackend(const BackendEntry& entry, ListHardware list)
      : Backend(entry), list_(std::move(list)) {}

  bool supports(const Node& node) const override;
  std::string why_unsupported(const Node& node) const override;
  DevicePerf perf(int index, int threads) const override;
  bool wants_channels_last(const Node& /*node*/) const override { return true; }
  using Backend::edit;
  void edit(GraphPipeline& pipeline) const override;

 private:
  ListHardware list_;
};

}  // namespace kiln
