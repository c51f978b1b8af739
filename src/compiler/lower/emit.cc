#include "compiler/lower/emit.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <unordered_map>

#include "common/base/dim_atom.h"
#include "compiler/lower/memory_plan.h"

namespace kiln {
namespace {

using SizeOp = SizeRegister::Op;

template <class T>
int append(std::vector<T>& table, T item) {
  table.push_back(std::move(item));
  return static_cast<int>(table.size()) - 1;
}

/// Emits the routines of one executable, which share symbols, constant sizes and constants.
class Emitter {
 public:
  explicit Emitter(const SizeFacts& facts) : facts_(facts) {
    // Register 0 is what the operands that an operation does not use refer to.
    constant_register(0);
  }

  int constant_register(int64_t value) {
    const auto [entry, is_new] = constant_registers_.try_emplace(value);
    if (is_new) entry->second = append(executable.sizes, {.constant = value});
    return entry->second;
  }

  int symbol_register(int id) {
    const auto [entry, is_new] = symbol_registers_.try_emplace(id);
    if (is_new) {
      entry->second =
          append(executable.sizes, {.op = SizeOp::kSymbol, .meaning = facts_.symbol(id).meaning});
    }
    return entry->second;
  }

  /// Regions repeat the outer constants that they use, and views repeat a constant's elements.
  int constant(const Tensor& tensor) {
    const auto [entry, is_new] =
        constants_.try_emplace({tensor.data(), tensor.dtype(), tensor.size()});
    if (is_new) entry->second = append(executable.constants, tensor);
    return entry->second;
  }

  Executable executable;

 private:
  const SizeFacts& facts_;
  std::map<int64_t, int> constant_registers_;
  std::map<int, int> symbol_registers_;
  std::map<std::tuple<const void*, DType, int64_t>, int> constants_;
};

/// Emits one routine. Stage 0 is its entry, and shape program i + 1 follows instruction i's
/// binding.
class RoutineEmitter {
 public:
  RoutineEmitter(Emitter& shared, const Schedule& schedule)
      : shared_(shared),
        executable_(shared.executable),
        schedule_(schedule),
        shape_programs_(schedule.steps.size() + 1) {}

  int emit() {
    const int index = append(executable_.routines, {});
    for (int i = 0; i < std::ssize(schedule_.steps); ++i) {
      for (const int id : schedule_.steps[i].new_symbols) {
        shape_program_of_[shared_.symbol_register(id)] = i + 1;
      }
    }
    for (const Requirement& each : schedule_.requirements) {
      const SizeCheck check{each.relation, size(each.a), size(each.b), each.subject,
                            each.assumption};
      shape_program_reading({check.a, check.b}).checks.push_back(check);
    }
    emit_buffers(index == 0);

    Routine routine{.arguments = buffers(schedule_.arguments),
                    .results = buffers(schedule_.results)};
    for (const Schedule::Binding& binding : schedule_.bindings) {
      routine.bindings.push_back(
          {binding.argument, binding.axis, shared_.symbol_register(binding.symbol)});
    }
    for (const Schedule::Step& step : schedule_.steps)
      routine.instructions.push_back(instruction(step));
    routine.entry = finished(shape_programs_[0]);
    for (size_t i = 0; i < routine.instructions.size(); ++i) {
      routine.instructions[i].shape_program = finished(shape_programs_[i + 1]);
    }
    executable_.routines[index] = std::move(routine);
    return index;
  }

 private:
  /// The earliest shape program at which all these registers are known, noted as depending on them.
  ShapeProgram& shape_program_reading(const Indices& registers) {
    ShapeProgram& shape_program = shape_programs_[latest_shape_program(registers)];
    shape_program.symbols.insert(shape_program.symbols.end(), registers.begin(), registers.end());
    return shape_program;
  }

  int latest_shape_program(const Indices& registers) {
    int latest = 0;
    for (const int each : registers) latest = std::max(latest, shape_program_of_[each]);
    return latest;
  }

  /// Narrows the registers that a shape program reads down to the symbols behind them.
  ShapeProgram finished(ShapeProgram shape_program) const {
    shape_program.symbols = symbols_behind(shape_program.symbols, executable_);
    return shape_program;
  }

  int compute(SizeOp op, int a, int b, int c = 0) {
    const auto [entry, is_new] = computed_.try_emplace({op, a, b, c});
    if (is_new) {
      entry->second = append(executable_.sizes, {op, a, b, c});
      shape_program_of_[entry->second] = latest_shape_program({a, b, c});
      shape_program_reading({a, b, c}).computed.push_back(entry->second);
    }
    return entry->second;
  }

  int size(const Dim::Atom& atom) {
    // In the order of `Dim::Atom::Kind`.
    static constexpr std::array kOps = {SizeOp::kSymbol, SizeOp::kFloorDiv,  SizeOp::kMin,
                                        SizeOp::kMax,    SizeOp::kBroadcast, SizeOp::kIfNegative,
                                        SizeOp::kMul};
    const SizeOp op = kOps.at(static_cast<size_t>(atom.kind));
    if (op == SizeOp::kSymbol) return shared_.symbol_register(atom.id);
    if (const auto known = atoms_.find(&atom); known != atoms_.end()) return known->second;
    const Indices operands = sizes(atom.operands);
    if (op == SizeOp::kIfNegative)
      return atoms_[&atom] = compute(op, operands[0], operands[1], operands[2]);
    int result = operands[0];
    for (size_t i = 1; i < operands.size(); ++i) result = compute(op, result, operands[i]);
    return atoms_[&atom] = result;
  }

  int size(const Dim& dim) {
    int total = shared_.constant_register(dim.offset());
    for (const Dim::Term& term : dim.terms()) {
      int value = size(*term.factors[0]);
      for (const auto& factor : std::span(term.factors).subspan(1)) {
        value = compute(SizeOp::kMul, value, size(*factor));
      }
      if (term.coefficient != 1) {
        value = compute(SizeOp::kMul, value, shared_.constant_register(term.coefficient));
      }
      total = total == 0 ? value : compute(SizeOp::kAdd, total, value);
    }
    return total;
  }

  Indices sizes(const Dims& dims) {
    Indices registers;
    for (const Dim& dim : dims) registers.push_back(size(dim));
    return registers;
  }

  void emit_buffers(bool is_program) {
    first_buffer_ = static_cast<int>(executable_.buffers.size());
    std::vector<bool> is_late;
    for (const Schedule::Buffer& buffer : schedule_.buffers) {
      const Type& type = buffer.type;
      const Indices shape = type.is_tensor() ? sizes(type.shape) : Indices();
      is_late.push_back(latest_shape_program(shape) > 0);
      shape_program_reading(shape).buffers.push_back(
          append(executable_.buffers,
                 {buffer.name, type.dtype, !type.is_tensor(), shape, 0, type.text()}));
    }

    const MemoryPlan plan = plan_memory(schedule_, is_late, is_program);
    for (size_t i = 0; i < plan.slot_of.size(); ++i) {
      executable_.buffers[first_buffer_ + i].slot =
          static_cast<int>(executable_.slots.size()) + plan.slot_of[i];
    }
    for (Slot slot : plan.slots) {
      if (slot.home == Slot::Home::kConstant) {
        slot.constant =
            shared_.constant(schedule_.buffers[slot.constant].constant.value_or(Tensor()));
      }
      executable_.slots.push_back(slot);
    }
  }

  Indices buffers(Indices local) const {
    for (int& buffer : local) {
      buffer = buffer == Schedule::kAbsent ? Instruction::kAbsent : first_buffer_ + buffer;
    }
    return local;
  }

  Instruction instruction(const Schedule::Step& step) {
    Instruction result{std::string(step.op.name()), step.attributes,      step.origin.name,
                       step.origin.op_type,         buffers(step.inputs), buffers(step.outputs)};
    for_each_dim(result.attributes, [&](Dim& dim) {
      if (!dim.is_constant()) dim = Dim::symbol(size(dim), {});
    });
    for (const int id : step.new_symbols) result.binds.push_back(shared_.symbol_register(id));
    for (const Schedule& region : step.regions) {
      result.regions.push_back(RoutineEmitter(shared_, region).emit());
    }
    return result;
  }

  Emitter& shared_;
  Executable& executable_;
  const Schedule& schedule_;
  std::vector<ShapeProgram> shape_programs_;
  /// By register; 0 for those that are known on entry.
  std::unordered_map<int, int> shape_program_of_;
  std::map<std::tuple<SizeOp, int, int, int>, int> computed_;
  std::unordered_map<const Dim::Atom*, int> atoms_;
  int first_buffer_ = 0;
};

}  // namespace

Executable emit(const Schedule& schedule, const SizeFacts& facts) {
  Emitter emitter(facts);
  RoutineEmitter(emitter, schedule).emit();
  return std::move(emitter.executable);
}

uint64_t nominal_memory(const Executable& executable) {
  Ints sizes(executable.sizes.size(), 1);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (executable.sizes[i].op != SizeOp::kSymbol) sizes[i] = evaluate(executable.sizes[i], sizes);
  }
  std::vector<uint64_t> slot_bytes(executable.slots.size());
  for (const Buffer& buffer : executable.buffers) {
    uint64_t bytes = element_size(buffer.dtype);
    for (const int size : buffer.shape) bytes *= std::max<int64_t>(sizes[size], 0);
    const Slot::Home home = executable.slots[buffer.slot].home;
    if (home == Slot::Home::kConstant || home == Slot::Home::kArgument) continue;
    slot_bytes[buffer.slot] = std::max(slot_bytes[buffer.slot], bytes);
  }
  uint64_t total = 0;
  for (const uint64_t bytes : slot_bytes) total += bytes;
  for (const Tensor& constant : executable.constants) total += constant.byte_size();
  return total;
}

}  // namespace kiln
