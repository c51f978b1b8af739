#include "kiln/package.h"

#include <algorithm>
#include <map>

#include "package/serialize.h"

namespace kiln {
namespace {

/// A unique name for each buffer: its own where it has one. A view has the name of its source, so
/// that a drawing of the layers stays connected.
std::vector<std::string> buffer_labels(const Executable& executable) {
  const Routine& routine = executable.routines[0];
  std::vector<std::string> labels(executable.buffers.size());
  std::map<std::string, int> taken;
  const auto assign = [&](int buffer) {
    if (!labels[buffer].empty()) return;
    const std::string& name = executable.buffers[buffer].name;
    const bool is_free = !name.empty() && taken[name]++ == 0;
    labels[buffer] = is_free ? name : fmt::format("{}%{}", name, buffer);
  };
  std::map<int, int> last_written;
  const auto write = [&](int buffer) {
    assign(buffer);
    last_written[executable.buffers[buffer].slot] = buffer;
  };
  std::ranges::for_each(routine.arguments, write);
  for (const Instruction& instruction : routine.instructions) {
    for (const int input : instruction.inputs) {
      if (input == Instruction::kAbsent) continue;
      const auto source = last_written.find(executable.buffers[input].slot);
      if (source != last_written.end()) labels[input] = labels[source->second];
      assign(input);
    }
    std::ranges::for_each(instruction.outputs, write);
  }
  return labels;
}

}  // namespace

const Program& PackageContents::main_program() const {
  const auto found = std::ranges::find(programs, Program::Role::kMain, &Program::role);
  if (found == programs.end()) fail("the package has no main program");
  return *found;
}

Package::Package(std::shared_ptr<const PackageContents> contents) : contents_(std::move(contents)) {
  const Program& main = contents_->main_program();
  for (const int anchor : main.inputs) inputs_.push_back(contents_->anchors[anchor]);
  for (const int anchor : main.outputs) outputs_.push_back(contents_->anchors[anchor]);
}

Package Package::load(const std::filesystem::path& file) { return load(std::vector{file}); }

Package Package::load(const std::vector<std::filesystem::path>& files) {
  if (files.empty()) fail("no package file was given");
  std::vector<Blob> blobs;
  for (const std::filesystem::path& file : files) {
    for (Blob& blob :
         with_context([&] { return file.string(); }, [&] { return read_blobs(file); })) {
      blobs.push_back(std::move(blob));
    }
  }
  return with_context(
      [&] { return files[0].string(); },
      [&] { return Package(std::make_shared<const PackageContents>(from_blobs(blobs))); });
}

bool Package::is_package_file(const std::filesystem::path& file) {
  return with_context([&] { return file.string(); },
                      [&] { return starts_like_package(MappedFile::open(file)->bytes()); });
}

void Package::save(const std::filesystem::path& file) const {
  write_blobs(file, to_blobs(*contents_));
}

const std::vector<Anchor>& Package::inputs() const { return inputs_; }
const std::vector<Anchor>& Package::outputs() const { return outputs_; }
const std::vector<Anchor>& Package::anchors() const { return contents_->anchors; }
const std::vector<Program>& Package::programs() const { return contents_->programs; }
const std::vector<Partition>& Package::partitions() const { return contents_->partitions; }

std::vector<Layer> Package::layers() const {
  const Executable& executable = contents_->executables[contents_->main_program().partition];
  const std::vector<std::string> labels = buffer_labels(executable);
  std::vector<Layer> layers;
  for (const Instruction& instruction : executable.routines[0].instructions) {
    Layer& layer = layers.emplace_back(Layer{instruction.node_name, instruction.kernel});
    for (const int input : instruction.inputs) {
      if (input != Instruction::kAbsent) layer.inputs.push_back(labels[input]);
    }
    for (const int output : instruction.outputs) layer.outputs.push_back(labels[output]);
    if (!instruction.outputs.empty()) layer.type = executable.buffers[instruction.outputs[0]].type;
  }
  return layers;
}

}  // namespace kiln
