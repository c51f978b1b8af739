#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/package/decoder.h"
#include "common/package/executable.h"
#include "kiln/package.h"

namespace kiln {

/// One run of one executable.
struct Call {
  int executable = 0;
  int partition = 0;
  Indices arguments;  ///< Values of its execution plan.
};

/// How a program runs. Its values are numbered: the program's inputs, then the variables that it
/// reads, then the results of each call in turn.
struct ExecutionPlan {
  Indices reads;  ///< Variables.
  std::vector<Call> calls;
  Indices outputs;  ///< A value for each of the program's outputs.
  /// Variable `writes[i]` becomes value `written[i]`.
  Indices writes;
  Indices written;
  /// Whether it changes variables in place, so that no two runs may overlap.
  bool mutates = false;
};

struct PackageContents : Metadata {
  /// One for each program.
  std::vector<ExecutionPlan> plans;
  std::vector<Executable> executables;
  /// Variables are the tensors that the load program leaves on devices for the others.
  int variable_count = 0;
  /// The values of the load program's inputs.
  std::map<std::string, Tensor> weights;
  /// If any weights are replaceable, the `tensor_checksum` of each fixed one.
  std::map<std::string, uint64_t> fixed_weights;
  /// If the model has the inputs of one.
  std::optional<Decoder> decoder;
  /// From the model's folder, by their paths in it: its tokenizer and the like.
  std::map<std::string, std::string> files;
  /// What it was read from, with feeds and opaque blobs. Empty if it comes from the compiler.
  std::vector<Blob> blobs;

  /// Each role has at most one program, and there is always a main one.
  std::optional<int> find_program(Program::Role role) const;
  int main_program() const { return find_program(Program::Role::kMain).value(); }

  /// Whether `value` replaces a weight. It need not: a checkpoint may repeat a fixed weight, or
  /// hold an optimizer's state. Throws if it is none of these, or if it has the wrong type.
  bool is_replaced_by(const std::string& name, const Tensor& value) const;
};

/// `contents_of` gives them back.
Package make_package(PackageContents contents);

/// The names of an optimizer's state begin so.
inline constexpr std::string_view kOptimizerPrefix = "optimizer/";

/// Throws unless every index is in range, and each call's arguments suit its executable.
void check_plans(const PackageContents& contents);

}  // namespace kiln
