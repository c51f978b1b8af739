#include "provider/fused_node.h"

#include <algorithm>

#include "common/package/contents.h"
#include "provider/graph.h"

namespace kiln::provider {
namespace {

std::vector<size_t> positions(const std::vector<Anchor>& anchors,
                              const std::vector<const OrtValueInfo*>& values) {
  std::vector<size_t> found;
  for (const Anchor& anchor : anchors) {
    found.push_back(std::ranges::find(values, anchor.name, name_of) - values.begin());
    if (found.back() == values.size()) fail("ONNX Runtime's fused node lacks '{}'", anchor.name);
  }
  return found;
}

bool finds_sizes(const Executable& executable) {
  return std::ranges::any_of(executable.routines, [](const Routine& routine) {
    return std::ranges::any_of(routine.instructions,
                               [](const auto& x) { return !x.binds.empty(); });
  });
}

}  // namespace

FusedNode::FusedNode(const OrtNode* node, const Package& package, const RunnerOptions& options)
    : OrtNodeComputeInfo{},
      runner_(package, options),
      inputs_(positions(package.inputs(),
                        get_all(ort().Node_GetNumInputs, ort().Node_GetInputs, node))),
      outputs_(positions(package.outputs(),
                         get_all(ort().Node_GetNumOutputs, ort().Node_GetOutputs, node))),
      shapes_follow_inputs_(std::ranges::none_of(contents_of(package).executables, finds_sizes)) {
  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return status_of([&] { static_cast<FusedNode*>(self)->compute(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

Tensor FusedNode::output_memory(OrtKernelContext* context, size_t output,
                                const Tensor::Shape& shape) const {
  return view_of(get<OrtValue*>(ort().KernelContext_GetOutput, context, outputs_[output],
                                shape.data(), shape.size()));
}

void FusedNode::compute(OrtKernelContext* context) {
  std::vector<Datum> inputs;
  Shapes input_shapes, output_shapes;
  for (const size_t input : inputs_) {
    inputs.emplace_back(
        view_of(get<const OrtValue*>(ort().KernelContext_GetInput, context, input)));
    input_shapes.push_back(inputs.back().tensor().shape());
  }
  if (const std::scoped_lock lock(mutex_); input_shapes == last_inputs_) {
    output_shapes = last_outputs_;
  }
  RunOptions options;
  for (size_t i = 0; i < output_shapes.size(); ++i) {
    options.outputs[runner_.package().outputs()[i].name] =
        output_memory(context, i, output_shapes[i]);
  }
  const std::vector<Datum> outputs = runner_.run_in_order(inputs, options);
  if (!output_shapes.empty()) return;

  for (const Datum& output : outputs) {
    const Tensor& result = output.tensor();
    Tensor memory = output_memory(context, output_shapes.size(), result.shape());
    KILN_ASSERT(memory.dtype() == result.dtype());
    std::copy_n(static_cast<const std::byte*>(result.data()), result.byte_size(),
                static_cast<std::byte*>(memory.data()));
    output_shapes.push_back(result.shape());
  }
  if (!shapes_follow_inputs_) return;
  const std::scoped_lock lock(mutex_);
  last_inputs_ = std::move(input_shapes);
  last_outputs_ = std::move(output_shapes);
}

}  // namespace kiln::provider
