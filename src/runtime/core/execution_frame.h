#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "common/package/contents.h"
#include "runtime/core/context.h"

namespace kiln {

/// What a caller may add to one run.
struct RunControl {
  /// As in `Observers`. A program that changes its variables in place ignores it.
  const std::function<void()>* interrupt = nullptr;
  const Trace* trace = nullptr;
  /// Empty, or for each output the caller's memory to put it in, or a datum that is not a tensor.
  /// The memory must have the output's type and shape, and overlap no input or other output.
  /// `LoadedPackage` also takes the very tensor of an input.
  std::span<const Datum> outputs;
  /// For a decoder's step.
  const RaggedBatch* batch = nullptr;
  /// Where the tensors of numbers go that have no memory given. Null for the host.
  DeviceMemory* destination = nullptr;
  /// Null, or for each output whether it stays wherever it was computed instead.
  const std::vector<bool>* stays = nullptr;
};

/// A program, with each of its calls' executables on its device.
struct LoadedProgram {
  const PackageContents& contents;
  const Program& program;
  const ExecutionPlan& plan;
  std::vector<std::shared_ptr<const LoadedExecutable>> calls;

  bool is_variable(int value) const {
    return value >= std::ssize(program.inputs) &&
           value < std::ssize(program.inputs) + std::ssize(plan.reads);
  }
};

/// Where a call runs: in its own partition, or in a copy of that.
struct CallTarget {
  int partition = 0;
  const LoadedExecutable* loaded = nullptr;
};

class Executor;

/// Runs one program for one caller at a time, and keeps its contexts for the next.
class ExecutionFrame {
 public:
  explicit ExecutionFrame(const LoadedProgram& loaded);

  /// The inputs must suit their anchors. Variables change only if the run succeeds, or in place.
  /// Without an executor, the calls run in order on this thread.
  std::vector<Datum> run(std::span<const Datum> inputs, std::span<Datum> variables,
                         const RunControl& control, Executor* executor = nullptr);

  /// For the executor: runs a call in a context that other requests share, and leaves nothing there
  /// or on its device. Calls that need nothing of each other may run at once. Returns the bytes
  /// that the context held, with the call's inputs and outputs.
  int64_t run_at(int index, const CallTarget& target, Context& context, const RunControl& control);
  /// Frees what no call but this one still had to read.
  void release_arguments(int index);

 private:
  struct Value {
    /// An input, a variable, or `owned`.
    const Datum* datum = nullptr;
    /// An optional, since even an empty `Datum` allocates.
    std::optional<Datum> owned;
    /// Its number of uses as an argument, plus one if it outlives the calls.
    int readers = 0;
    int unread = 0;
    /// The output that it is, if it has no other use. Otherwise negative.
    int sole_output = -1;
  };

  struct CallState {
    std::unique_ptr<Context> context;
    int first_result = 0;
    int first_layer = -1;
    /// By argument: if not, it is passed only for its shape, and stays where it is.
    std::vector<bool> reads_elements;
    std::vector<TensorView> arguments;
    std::vector<Container> containers;
    /// Of the arguments that were elsewhere.
    std::vector<Datum> copies;
  };

  void run_in_order(const RunControl& control);
  /// With `vacates`, it leaves no result on the device.
  void run_call(int index, const CallTarget& target, Context& context, const RunControl& control,
                bool vacates);
  void pass_arguments(int index, const LoadedExecutable& loaded, DeviceQueue* queue);
  void take_results(int index, std::span<const TensorView> results, Context& context,
                    const RunControl& control, bool vacates);
  Datum take_output(int index, const RunControl& control);
  void clear();

  const LoadedProgram& loaded_;
  const ExecutionPlan& plan_;
  std::vector<Value> values_;
  std::vector<CallState> calls_;
  /// For each output, whether a later output or a variable needs the same value.
  std::vector<bool> is_shared_;
};

}  // namespace kiln
