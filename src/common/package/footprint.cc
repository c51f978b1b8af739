#include "common/package/footprint.h"

#include <algorithm>

#include "common/base/dtype.h"
#include "common/base/integer.h"
#include "common/base/memory.h"

namespace kiln {

std::vector<bool> reads_elements(const Executable& executable) {
  const Routine& routine = executable.routines[0];
  std::vector<bool> is_read(executable.slots.size());
  const auto read = [&](int buffer) {
    if (buffer != Instruction::kAbsent) is_read[executable.buffers[buffer].slot] = true;
  };
  for (const Instruction& each : routine.instructions) std::ranges::for_each(each.inputs, read);
  std::ranges::for_each(routine.results, read);
  std::vector<bool> arguments;
  for (const int buffer : routine.arguments) {
    arguments.push_back(is_read[executable.buffers[buffer].slot]);
  }
  return arguments;
}

int64_t constant_bytes(const Executable& executable) {
  int64_t total = 0;
  for (const Tensor& constant : executable.constants) total += constant.byte_size();
  return total;
}

RunFootprint run_footprint(const Executable& executable,
                           FunctionRef<int64_t(const std::string&)> value_of) {
  Ints sizes(executable.sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const SizeRegister& size = executable.sizes[i];
    sizes[i] =
        size.op == SizeRegister::Op::kSymbol ? value_of(size.meaning) : evaluate(size, sizes);
  }
  const auto bytes_of = [&](const Buffer& buffer) {
    int64_t bytes = buffer.is_container ? 0 : element_size(buffer.dtype);
    for (const int size : buffer.shape)
      bytes = checked_mul(bytes, std::max<int64_t>(sizes[size], 0));
    return bytes;
  };

  std::vector<int64_t> slots(executable.slots.size());
  for (const Buffer& buffer : executable.buffers) {
    slots[buffer.slot] = std::max(slots[buffer.slot], bytes_of(buffer));
  }
  RunFootprint footprint;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot::Home home = executable.slots[i].home;
    // A pool grows by half at a time.
    const int64_t bytes = home == Slot::Home::kArena  ? round_up(slots[i], kAlignment)
                          : home == Slot::Home::kPool ? checked_add(slots[i], slots[i] / 2)
                                                      : 0;
    footprint.activations = checked_add(footprint.activations, bytes);
  }
  const Routine& routine = executable.routines[0];
  for (const bool is_read : reads_elements(executable)) {
    const Buffer& buffer = executable.buffers[routine.arguments[footprint.arguments.size()]];
    footprint.arguments.push_back(is_read ? bytes_of(buffer) : 0);
  }
  for (const int result : routine.results) {
    footprint.results = checked_add(footprint.results, bytes_of(executable.buffers[result]));
  }
  return footprint;
}

}  // namespace kiln
