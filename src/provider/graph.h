#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "provider/host.h"

namespace kiln::provider {

struct HostNode;

struct HostValue {
  std::string name;
  /// Empty unless it is a tensor of numbers.
  std::optional<DType> dtype;
  /// Null if its rank is unknown.
  const OrtTensorTypeAndShapeInfo* shape = nullptr;
  /// Set for an initializer that no run can override.
  const OrtValue* constant = nullptr;
  bool is_graph_output = false;
  const HostNode* producer = nullptr;
  std::vector<const HostNode*> readers;
};

struct HostNode {
  const OrtNode* node = nullptr;
  size_t index = 0;
  /// Unique in the graph.
  std::string name;
  std::string domain;
  std::string op_type;
  bool has_subgraphs = false;
  /// Null for one that is left out. What its subgraphs read follows its own inputs.
  std::vector<const HostValue*> inputs;
  std::vector<const HostValue*> outputs;
};

/// Some of a graph's nodes, in their order.
using Part = std::vector<const HostNode*>;

/// An `OrtGraph` as plain data. It lasts as long as that.
struct HostGraph {
  explicit HostGraph(const OrtGraph* graph);
  HostGraph(const HostGraph&) = delete;
  HostGraph& operator=(const HostGraph&) = delete;
  ~HostGraph() = default;

  /// Each follows those that it reads from.
  std::deque<HostNode> nodes;
  std::map<std::string, HostValue> values;
  std::map<std::string, int64_t> opsets;
};

std::string name_of(const OrtValueInfo* value);

}  // namespace kiln::provider
