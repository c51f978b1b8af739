#include "common/package/executable.h"

#include <algorithm>
#include <set>

#include "common/base/integer.h"

namespace kiln {
namespace {

void check(int64_t index, size_t limit, std::string_view table) {
  if (index < 0 || static_cast<size_t>(index) >= limit) {
    fail("it refers to {} {}, which is out of range", table, index);
  }
}

void check(const Indices& indices, size_t limit, std::string_view table) {
  for (const int index : indices) check(index, limit, table);
}

void check(const ShapeProgram& shape_program, const Executable& all) {
  check(shape_program.symbols, all.sizes.size(), "size");
  check(shape_program.computed, all.sizes.size(), "size");
  check(shape_program.buffers, all.buffers.size(), "buffer");
  for (const SizeCheck& each : shape_program.checks)
    check({each.a, each.b}, all.sizes.size(), "size");
}

void check(const Instruction& instruction, int routine, const Executable& all) {
  for (const int input : instruction.inputs) {
    if (input != Instruction::kAbsent) check(input, all.buffers.size(), "buffer");
  }
  check(instruction.outputs, all.buffers.size(), "buffer");
  for (const int output : instruction.outputs) {
    const Slot::Home home = all.slots[all.buffers[output].slot].home;
    if (home == Slot::Home::kConstant || home == Slot::Home::kArgument) {
      fail("it writes to buffer {}, which is read-only", output);
    }
  }
  check(instruction.binds, all.sizes.size(), "size");
  check(instruction.shape_program, all);
  for (const int region : instruction.regions) {
    check(region > routine ? region : -1, all.routines.size(), "routine");
  }
  for (const Attribute& attribute : instruction.attributes) {
    const auto* dims = std::get_if<Dims>(&attribute.value);
    for (size_t i = 0; dims && i < dims->size(); ++i) {
      check((*dims)[i].symbols(), all.sizes.size(), "size");
    }
  }
}

}  // namespace

std::string describe(const Instruction& instruction) {
  return fmt::format("node '{}' ({})", instruction.node_name, instruction.node_type);
}

void check_indices(const Executable& executable) {
  for (size_t i = 0; i < executable.sizes.size(); ++i) {
    const SizeRegister& size = executable.sizes[i];
    if (size.op > SizeRegister::Op::kSymbol) check({size.a, size.b, size.c}, i, "size");
  }
  for (const Slot& slot : executable.slots) {
    if (slot.home == Slot::Home::kConstant)
      check(slot.constant, executable.constants.size(), "constant");
  }
  for (const Buffer& buffer : executable.buffers) {
    check(buffer.slot, executable.slots.size(), "slot");
    check(buffer.shape, executable.sizes.size(), "size");
    check(std::ssize(buffer.shape), kMaxRank + 1, "rank");
  }
  check(0, executable.routines.size(), "routine");
  for (int index = 0; index < std::ssize(executable.routines); ++index) {
    const Routine& routine = executable.routines[index];
    check(routine.arguments, executable.buffers.size(), "buffer");
    check(routine.results, executable.buffers.size(), "buffer");
    check(routine.entry, executable);
    for (const Routine::Binding& binding : routine.bindings) {
      check(binding.argument, routine.arguments.size(), "argument");
      const Buffer& argument = executable.buffers[routine.arguments[binding.argument]];
      check(binding.axis, argument.shape.size(), "axis");
      check(binding.size, executable.sizes.size(), "size");
    }
    for (const Instruction& instruction : routine.instructions)
      check(instruction, index, executable);
  }
}

Indices symbols_behind(const Indices& registers, const Executable& executable) {
  Indices symbols;
  // Operands precede their users, so taking the highest first visits each register once.
  for (std::set<int> pending(registers.begin(), registers.end()); !pending.empty();) {
    const int index = pending.extract(std::prev(pending.end())).value();
    const SizeRegister& size = executable.sizes[index];
    if (size.op == SizeRegister::Op::kSymbol) symbols.push_back(index);
    if (size.op > SizeRegister::Op::kSymbol) pending.insert({size.a, size.b, size.c});
  }
  std::ranges::reverse(symbols);
  return symbols;
}

int64_t evaluate(const SizeRegister& size, IntsView registers) {
  using Op = SizeRegister::Op;
  const int64_t a = registers[size.a];
  const int64_t b = registers[size.b];
  switch (size.op) {
    case Op::kAdd: return checked_add(a, b);
    case Op::kMul: return checked_mul(a, b);
    case Op::kFloorDiv: return floor_div(a, b);
    case Op::kMin: return std::min(a, b);
    case Op::kMax: return std::max(a, b);
    case Op::kBroadcast: return a == 1 ? b : a;
    case Op::kIfNegative: return a < 0 ? b : registers[size.c];
    default: return size.constant;
  }
}

}  // namespace kiln
