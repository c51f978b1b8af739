#include <fmt/core.h>

#include <map>

#include "commands.h"
#include "json.h"
#include "kiln/operators.h"
#include "text.h"

namespace kiln::tool {
namespace {

/// For use between quotes in a DOT label.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
    if (c == '&') result += "amp;";
  }
  return result;
}

/// Vertices have numbers for names, and the model's text appears only in labels.
class DotGraph {
 public:
  /// Inputs that nothing has produced are weights, and are left out.
  void add(std::string_view shape, const Row& lines, const std::vector<std::string>& inputs,
           const std::vector<std::string>& outputs) {
    const int vertex = vertices_++;
    std::string label;
    for (const std::string& line : lines) {
      if (!line.empty()) label += escaped(line) + "\\n";
    }
    body_ += fmt::format("  {} [shape={}, label=\"{}\"];\n", vertex, shape, label);
    for (const std::string& input : inputs) {
      if (const auto producer = producers_.find(input); producer != producers_.end()) {
        body_ += fmt::format("  {} -> {};\n", producer->second, vertex);
      }
    }
    for (const std::string& output : outputs) producers_[output] = vertex;
  }

  std::string text() const { return "digraph {\n" + body_ + "}\n"; }

 private:
  std::map<std::string, int> producers_;
  std::string body_;
  int vertices_ = 0;
};

std::string dot_text(const Package& package) {
  DotGraph graph;
  for (const Anchor& input : package.inputs()) {
    graph.add("ellipse", {input.name, type_text(input)}, {}, {input.name});
  }
  for (const Layer& layer : package.layers()) {
    graph.add("box", {layer.kernel, layer.node, layer.type}, layer.inputs, layer.outputs);
  }
  for (const Anchor& output : package.outputs()) {
    graph.add("ellipse", {output.name, type_text(output)}, {output.name}, {});
  }
  return graph.text();
}

void print_anchors(const char* heading, const std::vector<Anchor>& anchors) {
  std::vector<Row> rows = {{heading, "Type"}};
  for (const Anchor& anchor : anchors) rows.push_back({anchor.name, type_text(anchor)});
  print_table("<<", std::move(rows));
  fmt::print("\n");
}

void print_package(const Package& package) {
  print_anchors("Input", package.inputs());
  print_anchors("Output", package.outputs());

  std::vector<Row> partitions = {{"Partition", "Device", "Backend", "Memory"}};
  for (const Partition& part : package.partitions()) {
    partitions.push_back({part.name, part.device, part.backend, bytes_text(part.memory_bytes)});
  }
  print_table("<<<>", std::move(partitions));
  fmt::print("\n");

  std::vector<Row> layers = {{"Kernel", "Type", "Node"}};
  for (const Layer& layer : package.layers()) {
    layers.push_back({layer.kernel, layer.type, layer.node});
  }
  print_table("<<<", std::move(layers));
}

}  // namespace

void inspect_command(const ModelArguments& model, const InspectArguments& arguments) {
  const Package package = open_model(model);
  if (!arguments.dot.empty()) {
    FileBatch batch;
    batch.add_text(arguments.dot, dot_text(package));
    batch.commit();
  }
  if (arguments.json) {
    fmt::print("{}", package_json(package));
  } else {
    print_package(package);
  }
}

void operators_command() {
  fmt::print("| Domain | Operator | From opset |\n|---|---|---|\n");
  for (const SupportedOperator& op : supported_operators()) {
    fmt::print("| {} | {} | {} |\n", op.domain, op.name, op.since);
  }
}

}  // namespace kiln::tool
