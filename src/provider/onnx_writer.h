#pragma once

#include <map>
#include <string>

#include "provider/graph.h"

namespace kiln::provider {

struct WrittenModel {
  std::string bytes;
  /// The values of its initializers that `bytes` leaves out, as views of ONNX Runtime's own.
  std::map<std::string, Tensor> initializers;
};

/// An ONNX model of those nodes. Its outputs are what the rest of the graph needs of them.
WrittenModel write_model(const HostGraph& graph, const Part& part);

/// A model that any valid options can compile.
std::string trivial_model();

}  // namespace kiln::provider
