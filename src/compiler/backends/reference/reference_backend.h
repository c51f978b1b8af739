#pragma once

#include "compiler/lower/backend.h"

namespace kiln {

/// Runs the graph as it was imported, on the portable kernels, with no fusion and no buffer written
/// in place. It is what every other backend is compared with.
class ReferenceBackend final : public Backend {
 public:
  using Backend::Backend;

  bool supports(const Node& node) const override;
  void edit(GraphPipeline& pipeline) const override;
  void edit(SchedulePipeline& pipeline) const override;
};

}  // namespace kiln
