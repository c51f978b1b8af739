#include "inspect/dot.h"

#include <fmt/format.h>

#include <map>

#include "support/partition.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

/// Graphviz refuses strings beyond 16 KiB, and boxes beyond 65,535 points.
constexpr size_t kMaxLabelLine = 200;

/// For use between quotes in a DOT label.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text.substr(0, kMaxLabelLine))) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
    if (c == '&') result += "amp;";
  }
  return text.size() > kMaxLabelLine ? result + "..." : result;
}

/// Vertices have numbers for names, and the model's text appears only in labels.
class DotGraph {
 public:
  /// Inputs that nothing has produced are weights, and are left out.
  void add(std::string_view shape, const Row& lines, const std::vector<std::string>& inputs,
           const std::vector<std::string>& outputs) {
    const int vertex = vertices_++;
    body_ += fmt::format("  {} [shape={}, label=\"{}\"];\n", vertex, shape, label(lines));
    for (const std::string& input : inputs) {
      if (const auto producer = producers_.find(input); producer != producers_.end()) {
        edges_ += fmt::format("  {} -> {};\n", producer->second, vertex);
      }
    }
    for (const std::string& output : outputs) producers_[output] = vertex;
  }

  /// Draws a frame around the vertices that are added from here to `end_group`.
  void begin_group(const Row& lines) {
    body_ += fmt::format("  subgraph cluster_{} {{\n  label=\"{}\";\n", groups_++, label(lines));
  }
  void end_group() { body_ += "  }\n"; }

  std::string text() const { return "digraph {\n" + body_ + edges_ + "}\n"; }

 private:
  static std::string label(const Row& lines) {
    std::string text;
    for (const std::string& line : lines) {
      if (!line.empty()) text += escaped(line) + "\\n";
    }
    return text;
  }

  std::map<std::string, int> producers_;
  std::string body_;
  /// They come last, or a frame would take in both ends of each.
  std::string edges_;
  int vertices_ = 0;
  int groups_ = 0;
};

}  // namespace

std::string dot_text(const Package& package) {
  DotGraph graph;
  for (const Anchor& input : package.inputs()) {
    graph.add("ellipse", {input.name, type_text(input)}, {}, {input.name});
  }
  const std::vector<Layer> layers = package.layers();
  auto layer = layers.begin();
  for (int index = 0; index < std::ssize(package.partitions()); ++index) {
    const Partition& partition = package.partitions()[index];
    const bool is_framed = partition.copy_of < 0 && !partition.forecast.reason.empty();
    if (is_framed) graph.begin_group(partition_caption(package, index));
    for (; layer != layers.end() && layer->partition == index; ++layer) {
      graph.add("box", {layer->kernel, layer->node, layer->type}, layer->inputs, layer->outputs);
    }
    if (is_framed) graph.end_group();
  }
  for (const Anchor& output : package.outputs()) {
    graph.add("ellipse", {output.name, type_text(output)}, {output.name}, {});
  }
  return graph.text();
}

}  // namespace kiln::tool
