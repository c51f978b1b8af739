#include "kiln/package.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/base/atomic_file.h"
#include "common/base/error.h"
#include "common/op_defs/custom.h"
#include "common/package/blobs.h"
#include "common/package/serialize.h"

namespace kiln {
namespace {

/// A unique name for each buffer: its own where it has one. A view has the name of its source, and
/// an argument that of its value, so that a drawing of the layers stays connected.
std::vector<std::string> buffer_labels(const Executable& executable,
                                       const std::vector<std::string>& arguments,
                                       std::map<std::string, int>& taken) {
  const Routine& routine = executable.routines[0];
  std::vector<std::string> labels(executable.buffers.size());
  for (size_t i = 0; i < arguments.size(); ++i) labels[routine.arguments[i]] = arguments[i];
  const auto assign = [&](int buffer) {
    if (!labels[buffer].empty()) return;
    const std::string& name = executable.buffers[buffer].name;
    const int earlier = taken[name]++;
    labels[buffer] = earlier == 0 && !name.empty() ? name : fmt::format("{}%{}", name, earlier);
  };
  std::map<int, int> last_written;
  const auto write = [&](int buffer) {
    assign(buffer);
    last_written[executable.buffers[buffer].slot] = buffer;
  };
  const auto read = [&](int buffer) {
    if (buffer == Instruction::kAbsent) return;
    const auto source = last_written.find(executable.buffers[buffer].slot);
    if (source != last_written.end()) labels[buffer] = labels[source->second];
    assign(buffer);
  };
  std::ranges::for_each(routine.arguments, write);
  for (const Instruction& instruction : routine.instructions) {
    std::ranges::for_each(instruction.inputs, read);
    std::ranges::for_each(instruction.outputs, write);
  }
  std::ranges::for_each(routine.results, read);
  return labels;
}

Layer describe(const Instruction& instruction, const Executable& executable,
               const std::vector<std::string>& labels) {
  Layer layer{instruction.node_name, instruction.kernel};
  for (const int input : instruction.inputs) {
    if (input != Instruction::kAbsent) layer.inputs.push_back(labels[input]);
  }
  for (const int output : instruction.outputs) layer.outputs.push_back(labels[output]);
  if (!instruction.outputs.empty()) layer.type = executable.buffers[instruction.outputs[0]].type;
  return layer;
}

}  // namespace

Package::Package(std::shared_ptr<const PackageContents> contents) : contents_(std::move(contents)) {
  const Program& main = programs()[contents_->main_program()];
  for (const int anchor : main.inputs) inputs_.push_back(contents_->anchors[anchor]);
  for (const int anchor : main.outputs) outputs_.push_back(contents_->anchors[anchor]);
}

Package make_package(PackageContents contents) {
  return Package(std::make_shared<const PackageContents>(std::move(contents)));
}

Package Package::load(const std::filesystem::path& file, const LoadOptions& options) {
  return load(std::vector{file}, options);
}

Package Package::load(const std::vector<std::filesystem::path>& files, const LoadOptions& options) {
  if (files.empty()) fail("no package file was given");
  std::vector<Blob> blobs;
  for (const std::filesystem::path& file : files) {
    std::ranges::move(read_blobs(file, options), std::back_inserter(blobs));
  }
  return with_context([&] { return files[0].string(); }, [&] { return from_blobs(blobs); });
}

Package Package::from_bytes(Bytes bytes) { return from_blobs(blobs_from_bytes(bytes)); }

Package Package::from_blobs(const std::vector<Blob>& blobs) {
  return make_package(deserialize(blobs));
}

bool Package::is_package_file(const std::filesystem::path& file) {
  if (std::error_code ignored; is_directory(file, ignored)) return false;
  return with_context([&] { return file.string(); },
                      [&] { return starts_like_package(MappedFile::open(file)->bytes()); });
}

void Package::save(const std::filesystem::path& file) const { write_blobs(file, blobs()); }

void Package::save(const std::filesystem::path& file,
                   const std::filesystem::path& weights_file) const {
  if (weakly_canonical(absolute(file)) == weakly_canonical(absolute(weights_file))) {
    fail("{}: the weights need a file of their own", weights_file.string());
  }
  const auto& replaceable = contents_->weights;
  std::vector<Blob> program;
  std::vector<Blob> weights;
  for (Blob& blob : blobs()) {
    const bool is_weight = blob.kind() == Blob::Kind::kTensor &&
                           (replaceable.empty() || replaceable.contains(blob.name()));
    (is_weight ? weights : program).push_back(std::move(blob));
  }
  // If the save is cut short between the two commits, this tells the new weights from the old.
  weights.push_back(pairing_blob(program));
  AtomicFile program_draft(file);
  AtomicFile weights_draft(weights_file);
  write_blobs(program_draft, program);
  write_blobs(weights_draft, weights);
  program_draft.finish();
  weights_draft.commit();
  program_draft.commit();
}

std::vector<Blob> Package::blobs() const {
  return contents_->blobs.empty() ? serialize(*contents_) : contents_->blobs;
}

std::vector<std::byte> Package::to_bytes() const { return blobs_to_bytes(blobs()); }

const ModelMetadata& Package::model_metadata() const { return contents_->model; }
const std::map<std::string, std::string>& Package::files() const { return contents_->files; }
const std::vector<Anchor>& Package::inputs() const { return inputs_; }
const std::vector<Anchor>& Package::outputs() const { return outputs_; }
const std::vector<Anchor>& Package::anchors() const { return contents_->anchors; }
const std::vector<Program>& Package::programs() const { return contents_->programs; }
const std::vector<Partition>& Package::partitions() const { return contents_->partitions; }

std::vector<Layer> Package::layers() const {
  const ExecutionPlan& plan = contents_->plans[contents_->main_program()];
  std::vector<std::string> values(inputs_.size() + plan.reads.size());
  std::map<std::string, int> taken;
  for (size_t i = 0; i < inputs_.size(); ++i) ++taken[values[i] = inputs_[i].name];

  std::vector<Layer> layers;
  for (const Call& call : plan.calls) {
    const Executable& executable = contents_->executables[call.executable];
    std::vector<std::string> arguments;
    for (const int value : call.arguments) arguments.push_back(values[value]);
    const std::vector<std::string> labels = buffer_labels(executable, arguments, taken);
    for (const Instruction& instruction : executable.routines[0].instructions) {
      layers.emplace_back(describe(instruction, executable, labels)).partition = call.partition;
    }
    for (const int result : executable.routines[0].results) values.push_back(labels[result]);
  }
  return layers;
}

std::vector<std::string> Package::plugins() const {
  std::set<std::string> names;
  for (const Executable& executable : contents_->executables) {
    for (const Routine& routine : executable.routines) {
      for (const Instruction& instruction : routine.instructions) {
        if (!is_custom(instruction.kernel)) continue;
        // A `Custom` reads as a `CustomGrad` that has no results.
        names.insert(from_attributes<CustomGrad>(instruction.attributes).forward.plugin);
      }
    }
  }
  return {names.begin(), names.end()};
}

bool Package::has_assumptions() const {
  const auto assumes = [](const ShapeProgram& shape_program) {
    return std::ranges::any_of(shape_program.checks, [](const SizeCheck& check) {
      return check.assumption != Assumption::kNone;
    });
  };
  for (const Executable& executable : contents_->executables) {
    for (const Routine& routine : executable.routines) {
      if (assumes(routine.entry)) return true;
      if (std::ranges::any_of(routine.instructions, assumes, &Instruction::shape_program))
        return true;
    }
  }
  return false;
}

}  // namespace kiln
