#pragma once

#include <memory>
#include <span>
#include <vector>

#include "package/contents.h"
#include "runtime/context.h"

namespace kiln {

/// What a caller may add to one run.
struct RunControl {
  /// As in `Observers`. A program that changes its variables in place ignores it.
  const std::function<void()>* interrupt = nullptr;
  const Trace* trace = nullptr;
  /// Empty, or for each output the caller's memory to put it in, or a datum that is not a tensor.
  /// The memory must have the output's type and shape, and overlap no input or other output.
  std::span<const Datum> outputs;
};

/// A datum, and where its elements are.
struct Resident {
  Datum datum;
  /// Null for host memory.
  Device* device = nullptr;
};

/// A program, with each of its calls' executables on its device.
struct LoadedProgram {
  const PackageContents& contents;
  const Program& program;
  const Flow& flow;
  std::vector<std::shared_ptr<const LoadedExecutable>> calls;
};

/// Runs one program for one caller at a time, and keeps its contexts for the next.
class Request {
 public:
  explicit Request(const LoadedProgram& loaded);

  /// The inputs must suit their anchors. Variables change only if the run succeeds, or in place.
  std::vector<Datum> run(std::span<const Datum> inputs, std::span<Resident> variables,
                         const RunControl& control);

 private:
  struct Value {
    /// An input, a variable, or `owned`.
    const Datum* datum = nullptr;
    Device* device = nullptr;
    Datum owned;
    /// The last call that reads it, or `kKept`.
    int last_use = -1;
  };

  struct CallState {
    std::unique_ptr<Context> context;
    int first_result = 0;
    int first_layer = -1;
    std::vector<TensorView> arguments;
    std::vector<Container> containers;
    /// Of the arguments that were elsewhere.
    std::vector<Tensor> copies;
  };

  void run_call(int index, const RunControl& control);
  void pass_arguments(int index);
  Datum take_output(int index, const Datum* memory);
  void clear();

  const LoadedProgram& loaded_;
  const Flow& flow_;
  std::vector<Value> values_;
  std::vector<CallState> calls_;
  /// For each output, whether a later output or a variable needs the same value.
  std::vector<bool> is_shared_;
};

}  // namespace kiln
