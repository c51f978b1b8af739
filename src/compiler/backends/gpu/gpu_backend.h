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

  /// `api` is "opencl" or "cuda". Only `perf` calls `list`, so compiling needs no GPU.
  GpuBackend(std::string api, ListHardware list) : api_(std::move(api)), list_(std::move(list)) {}

  std::string_view name() const override { return api_; }
  std::string_view device() const override { return api_; }
  bool shares_host_memory() const override { return false; }
  bool supports(const Node& node) const override;
  std::string why_unsupported(const Node& node) const override;
  DevicePerf perf(int index, int threads) const override;
  bool wants_channels_last(const Node& /*node*/) const override { return true; }
  using Backend::edit;
  void edit(GraphPipeline& pipeline) const override;

 private:
  std::string api_;
  ListHardware list_;
};

}  // namespace kiln
