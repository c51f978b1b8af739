#include <fmt/core.h>

#include <map>

#include "commands.h"
#include "json.h"
#include "kiln/io.h"
#include "model.h"
#include "partition.h"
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

void print_anchors(const Package& package) {
  std::vector<Row> rows = {{"Program", "Direction", "Anchor", "Type", "Handle"}};
  for (const Program& program : package.programs()) {
    for (const std::vector<int>* anchors : {&program.inputs, &program.outputs}) {
      for (const int index : *anchors) {
        const Anchor& anchor = package.anchors()[index];
        rows.push_back({program.name, anchors == &program.inputs ? "input" : "output", anchor.name,
                        type_text(anchor), anchor.handle});
      }
    }
  }
  print_table("<<<<<", std::move(rows));
}

/// Constants are many, and their names say nothing, so they take one row.
void print_blobs(const std::vector<Blob>& blobs) {
  std::vector<Row> rows = {{"Blob", "Name", "Size"}};
  size_t constants = 0;
  uint64_t constant_bytes = 0;
  for (const Blob& blob : blobs) {
    if (blob.kind() == Blob::Kind::kTensor && blob.name().starts_with("constant/")) {
      ++constants, constant_bytes += blob.byte_size();
    } else {
      rows.push_back({std::string(blob.kind_name()), blob.name(), bytes_text(blob.byte_size())});
    }
  }
  if (constants > 0) {
    rows.push_back(
        {"tensor", fmt::format("({} constants)", constants), bytes_text(constant_bytes)});
  }
  print_table("<<>", std::move(rows));
}

void print_package(const Package& package) {
  print_anchors(package);
  fmt::print("\n");
  print_blobs(package.blobs());
  fmt::print("\n");

  print_partitions(package);
  fmt::print("\n");

  if (const std::vector<std::string> names = package.plugins(); !names.empty()) {
    std::vector<Row> plugins = {{"Plugin"}};
    for (const std::string& name : names) plugins.push_back({name});
    print_table("<", std::move(plugins));
    fmt::print("\n");
  }

  const bool is_cut = package.partitions().size() > 1;
  std::vector<Row> layers = {{"Partition", "Kernel", "Type", "Node"}};
  for (const Layer& layer : package.layers()) {
    layers.push_back(
        {package.partitions()[layer.partition].name, layer.kernel, layer.type, layer.node});
  }
  for (Row& row : layers) row.erase(row.begin(), row.begin() + (is_cut ? 0 : 1));
  print_table(is_cut ? "<<<<" : "<<<", std::move(layers));
}

struct InspectArguments {
  ModelArguments model;
  std::string dot;
  bool json = false;
  bool blobs = false;
};

void inspect_blobs(const InspectArguments& arguments) {
  std::vector<Blob> blobs;
  for (const std::string& file : arguments.model.files) {
    for (const Blob& blob : read_blobs(file)) blobs.push_back(blob);
  }
  arguments.json ? fmt::print("{}", blobs_json(blobs)) : print_blobs(blobs);
}

void inspect_command(const InspectArguments& arguments) {
  if (arguments.blobs) return inspect_blobs(arguments);
  const Package package = open_model(arguments.model);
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

}  // namespace

void add_inspect_command(const Command& program) {
  const auto arguments = std::make_shared<InspectArguments>();
  const Command command =
      program.subcommand("inspect", "List programs, anchors, blobs, partitions and layers");
  add_model_options(command, Takes::kOnnxOrPackage, arguments->model);
  command.flag("--json", "Print JSON", sets(arguments->json));
  const Option dot =
      command.option("--dot", "FILE", "Write the layers as a Graphviz graph", into(arguments->dot));
  command
      .flag("--blobs", "List only the blobs, of files that need not be a whole package",
            sets(arguments->blobs))
      .excludes(dot);
  command.on_run([arguments] { inspect_command(*arguments); });
}

}  // namespace kiln::tool
