#include "compiler/backends/reference/reference_backend.h"

#include "common/op_defs/custom.h"
#include "kernels/portable/kernels.h"

namespace kiln {

bool ReferenceBackend::supports(const Node& node) const {
  return is_custom(node.op().name()) ||
         find_kernel(portable::kernels(), node.op().name()) != nullptr;
}

void ReferenceBackend::edit(GraphPipeline& pipeline) const {
  pipeline = {*find_pass(pipeline, "decompose"), *find_pass(pipeline, "remove_dead_code")};
}

void ReferenceBackend::edit(SchedulePipeline& pipeline) const {
  std::erase_if(pipeline, [](const auto& pass) { return pass.name == "reuse_in_place"; });
}

}  // namespace kiln
