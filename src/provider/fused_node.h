#pragma once

#include <mutex>
#include <vector>

#include "kiln/runner.h"
#include "provider/host.h"

namespace kiln::provider {

/// Runs a package in place of the nodes that it was compiled from. Any thread may call it.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const OrtNode* node, const Package& package, const RunnerOptions& options);

 private:
  using Shapes = std::vector<Tensor::Shape>;

  void compute(OrtKernelContext* context);
  /// ONNX Runtime's memory for one of the package's outputs.
  Tensor output_memory(OrtKernelContext* context, size_t output, const Tensor::Shape& shape) const;

  Runner runner_;
  /// Where the node has each of the package's.
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;

  /// If no size depends on data, a run with the last one's shapes computes straight into ONNX
  /// Runtime's memory.
  bool shapes_follow_inputs_;
  std::mutex mutex_;
  Shapes last_inputs_;
  Shapes last_outputs_;
};

}  // namespace kiln::provider
