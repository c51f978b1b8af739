#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/relation.h"
#include "common/op_defs/attributes.h"
#include "kiln/tensor.h"

// What the compiler hands to the runtime for one device to run. Every `int` is an index into one of
// `Executable`'s tables.

namespace kiln {

using Indices = std::vector<int>;

/// One integer register. Operands are earlier registers; the functions are those of `Dim`.
struct SizeRegister {
  enum class Op : uint8_t {
    kConstant = 0,
    kSymbol = 1,  ///< Set by an argument's shape, or by a kernel.
    kAdd = 2,
    kMul = 3,
    kFloorDiv = 4,
    kMin = 5,
    kMax = 6,
    kBroadcast = 7,
    kIfNegative = 8,
  };

  Op op = Op::kConstant;
  int a = 0;
  int b = 0;
  int c = 0;
  int64_t constant = 0;
  /// For a symbol, such as "axis 0 of input 'x'".
  std::string meaning;
};

struct SizeCheck {
  Relation relation = Relation::kEqual;
  int a = 0;
  int b = 0;
  std::string subject;
  Assumption assumption = Assumption::kNone;
};

/// What follows from some symbols, once they are bound.
struct ShapeProgram {
  /// The registers of all the symbols that the rest depends on. While they keep their values, the
  /// shape program need not run again.
  Indices symbols;
  Indices computed;
  std::vector<SizeCheck> checks;
  /// The buffers whose shapes are now known.
  Indices buffers;
};

/// Memory that buffers take turns in.
struct Slot {
  enum class Home : uint8_t {
    kConstant = 0,
    kArgument = 1,
    kArena = 2,      ///< Placed in its routine's arena when the routine is entered.
    kPool = 3,       ///< For data-dependent shapes: grown on demand, and kept.
    kResult = 4,     ///< Allocated on each run, and handed to the caller.
    kContainer = 5,  ///< A sequence, a map or an optional.
  };

  Home home = Home::kArena;
  int constant = 0;
};

struct Buffer {
  std::string name;
  DType dtype = DType::kFloat32;
  bool is_container = false;
  Indices shape;  ///< Size registers.
  int slot = 0;
  /// For people, such as "float32[batch, 3]".
  std::string type;
};

struct Instruction {
  static constexpr int kAbsent = -1;

  std::string kernel;
  /// Each `Dim` in them is a constant, or a symbol whose id is a size register.
  Attributes attributes;
  std::string node_name;
  std::string node_type;
  Indices inputs;  ///< Buffers, or `kAbsent`.
  Indices outputs;
  Indices regions;  ///< Later routines.
  /// The registers that the kernel binds, and what follows from them.
  Indices binds;
  ShapeProgram shape_program;
};

/// A straight run of instructions: a program, a branch or a loop body.
struct Routine {
  struct Binding {
    int argument = 0;
    int axis = 0;
    int size = 0;
  };

  Indices arguments;
  std::vector<Binding> bindings;
  ShapeProgram entry;
  std::vector<Instruction> instructions;
  Indices results;
};

struct Executable {
  std::string name;
  std::vector<SizeRegister> sizes;
  std::vector<Tensor> constants;
  std::vector<Slot> slots;
  std::vector<Buffer> buffers;
  /// The first is the program.
  std::vector<Routine> routines;
};

/// Such as "node 'stem' (Conv)".
std::string describe(const Instruction& instruction);

/// Throws if an index is out of range, or if registers or routines refer to each other in a cycle.
void check_indices(const Executable& executable);

/// The symbols that these registers are computed from, in order.
Indices symbols_behind(const Indices& registers, const Executable& executable);

/// The value of a register that is not a symbol, given those before it. Throws on overflow.
int64_t evaluate(const SizeRegister& size, IntsView registers);

}  // namespace kiln
