#include <fmt/format.h>

#include "commands.h"
#include "compile/model.h"
#include "inspect/dot.h"
#include "kiln/io.h"
#include "support/json.h"
#include "support/outputs.h"
#include "support/partition.h"
#include "support/process.h"
#include "support/text.h"

namespace kiln::tool {
namespace {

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
  print_table("<<~~<", std::move(rows));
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
  print_table("<~>", std::move(rows));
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
  print_table(is_cut ? "~<~~" : "<~~", std::move(layers));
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
  check_output(arguments.dot, arguments.model.files);
  const Package package = open_model(arguments.model, true);
  if (!arguments.dot.empty()) {
    while_writing([&] {
      FileBatch batch;
      batch.add_text(arguments.dot, dot_text(package));
      batch.commit();
    });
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
  command.examples({"inspect model.kiln"});
  command.on_run([arguments] { inspect_command(*arguments); });
}

}  // namespace kiln::tool
