#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/plugins/plugins.h"
#include "runtime/core/device.h"
#include "runtime/core/recorder.h"

namespace kiln {

/// An executable on its device, with its kernels prepared. All requests share it.
struct LoadedExecutable {
  LoadedExecutable(const Executable& executable, std::shared_ptr<Device> device,
                   const Plugins& plugins);

  const Executable& executable;
  std::shared_ptr<Device> device;
  std::vector<void*> constants;
  /// By routine, then by instruction.
  std::vector<std::vector<Kernel>> kernels;
};

/// What watches a run from between its instructions.
struct Observers {
  /// May throw, to stop the run. Kiln adds its context to an `Error`, so throw another type.
  const std::function<void()>* interrupt = nullptr;
  Recorder* recorder = nullptr;
  /// Of the executable's first instruction, among the package's layers. Negative if it has none.
  int first_layer = -1;
};

/// The sizes and memory of one request at a time. They are kept for the next, which allocates only
/// its results unless its shapes are larger. Memory that `kRunsPerTrim` runs in a row have had
/// little use for is freed.
class Context {
 public:
  static constexpr int kRunsPerTrim = 100;

  /// Its kernels use `threads`, or without them, the device's.
  explicit Context(const LoadedExecutable& loaded, ThreadPool* threads = nullptr);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() = default;

  /// Runs the program. The arguments must have their buffers' types and ranks. The results last
  /// until `finish`, which must follow even if this throws.
  std::span<const TensorView> run(std::span<const TensorView> arguments, const Observers& observers,
                                  const RaggedBatch* batch = nullptr);

  /// Null on the host. Otherwise `run` and `take_result` only add to its work, which must be waited
  /// for before `finish`.
  DeviceQueue* queue() const { return queue_.get(); }

  /// Has the next run compute a result in this tensor, if that turns out to suit it.
  void offer_result_memory(int index, const Datum& memory);

  /// A tensor result that outlasts the run, still on the device: moved out where it can be, and
  /// otherwise copied.
  Datum take_result(int index);

  /// Drops whatever belongs to the request.
  void finish();

  /// Of its arenas and pools.
  int64_t held_bytes() const;

 private:
  class Call;

  struct ShapeProgramState {
    bool is_current = false;
    Ints symbols;
  };

  struct RoutineState {
    ShapeProgramState entry;
    std::vector<ShapeProgramState> shape_programs;
    std::shared_ptr<std::byte> arena;
    size_t arena_size = 0;
    /// How much of the arena the current sizes take, and the most that a run has since `trim`.
    size_t arena_used = 0;
    size_t recent_need = 0;
    std::vector<TensorView> results;
  };

  struct SlotState {
    void* data = nullptr;
    size_t size = 0;
    std::shared_ptr<std::byte> pooled;
    size_t recent_need = 0;
    std::optional<Datum> result;
    /// Memory for it, and the result that may take that.
    const Datum* offered = nullptr;
    int offered_to = 0;
    Container container;
  };

  std::span<const TensorView> run_routine(int index, std::span<const TensorView> arguments);
  void run_instruction(int routine, int position);
  Trace::Event::Details details_of(int routine, int position);
  /// Returns whether anything changed.
  bool run_shape_program(const ShapeProgram& shape_program, ShapeProgramState& state);
  [[noreturn]] void fail_check(const SizeCheck& check) const;
  void place_in_arena(const Routine& routine, RoutineState& state);
  void allocate_outputs(const Instruction& instruction);
  void trim();
  TensorView view(int buffer) const;

  const LoadedExecutable& loaded_;
  const Executable& executable_;
  Observers observers_;
  const RaggedBatch* batch_ = nullptr;
  Workspace workspace_;
  Ints sizes_;
  std::vector<Ints> shapes_;
  /// By buffer. Their data is in `slots_`.
  std::vector<TensorView> views_;
  std::vector<SlotState> slots_;
  /// The slots that `finish` clears.
  Indices request_slots_;
  std::vector<RoutineState> routines_;
  std::deque<std::string> strings_;
  int runs_since_trim_ = 0;
  DeviceMemory* memory_;
  /// Last, so that its work ends before any memory is freed.
  std::unique_ptr<DeviceQueue> queue_;
};

}  // namespace kiln
