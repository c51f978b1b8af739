#include "compiler/frontend/onnx/node_order.h"

#include <unordered_map>
#include <unordered_set>

namespace kiln::frontend::onnx {
namespace {

using Producers = std::unordered_map<std::string_view, size_t>;

Producers find_producers(const GraphProto& graph) {
  Producers producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view output : graph.nodes[i].outputs) {
      if (!output.empty() && !producers.emplace(output, i).second) {
        fail("more than one node defines the tensor '{}'", output);
      }
    }
  }
  return producers;
}

/// A depth-first walk with its own stack, since a chain of nodes can be very long.
std::vector<size_t> running_order(const std::vector<NodeProto>& nodes, const Producers& producers) {
  enum class State : uint8_t { kUnseen, kOpen, kPlaced };
  struct Visit {
    size_t node;
    size_t next_read = 0;
  };
  std::vector<State> states(nodes.size(), State::kUnseen);
  std::vector<size_t> order;
  std::vector<Visit> stack;
  const auto open = [&](size_t node) {
    if (states[node] == State::kOpen) {
      fail("the graph has a cycle through node '{}'", nodes[node].name);
    }
    if (states[node] == State::kPlaced) return;
    states[node] = State::kOpen;
    stack.push_back({node});
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (open(root); !stack.empty();) {
      const NodeProto& node = nodes[stack.back().node];
      const size_t read = stack.back().next_read++;
      const size_t inputs = node.inputs.size();
      if (read == inputs + node.captures.size()) {
        states[stack.back().node] = State::kPlaced;
        order.push_back(stack.back().node);
        stack.pop_back();
        continue;
      }
      const auto found =
          producers.find(read < inputs ? node.inputs[read] : node.captures[read - inputs]);
      if (found != producers.end()) open(found->second);
    }
  }
  return order;
}

}  // namespace

Names order_nodes(GraphProto& graph) {
  for (NodeProto& node : graph.nodes) {
    for (const AttributeProto& attribute : node.attributes) {
      if (!attribute.graph) continue;
      const Names outer = order_nodes(*attribute.graph);
      node.captures.insert(node.captures.end(), outer.begin(), outer.end());
    }
  }
  const Producers producers = find_producers(graph);
  std::vector<NodeProto> ordered;
  ordered.reserve(graph.nodes.size());
  for (const size_t node : running_order(graph.nodes, producers)) {
    ordered.push_back(std::move(graph.nodes[node]));
  }
  graph.nodes = std::move(ordered);

  std::unordered_set<std::string_view> seen = {""};
  for (const ValueInfoProto& input : graph.inputs) seen.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) seen.insert(initializer.name);
  Names outer;
  const auto note = [&](const Names& reads) {
    for (const std::string_view name : reads) {
      if (!producers.contains(name) && seen.insert(name).second) outer.push_back(name);
    }
  };
  for (const NodeProto& node : graph.nodes) {
    note(node.inputs);
    note(node.captures);
  }
  note(graph.output_names());
  return outer;
}

}  // namespace kiln::frontend::onnx
